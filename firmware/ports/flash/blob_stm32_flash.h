/* The receiver's flash inside an STM32F4, L4 or H7, with ST's HAL. Include this in one file, after
 * your HAL's header:
 *
 *     static blob_flash flash;
 *     blob_stm32_flash(&flash, 0);    then blob_init
 *
 * A blob_flash describes one bank, and offsets count from that bank's start. The CPU halts while
 * the bank that it runs from is written, so set `lockstep` in the link.
 *
 * A power cut can leave a word whose ECC is wrong. On an L4, reading it raises an NMI, so begin
 * NMI_Handler with `if (blob_stm32_nmi()) return;`, or the device would hang at every start.
 */
#ifndef BLOB_STM32_FLASH_H
#define BLOB_STM32_FLASH_H

#include <string.h>

#include "blob_flash.h"
#include "blob_status.h"

#if !defined(HAL_FLASH_MODULE_ENABLED) || \
    !(defined(STM32F4) || defined(STM32L4) || defined(STM32H7))
#error "Include stm32f4xx_hal.h, stm32l4xx_hal.h or stm32h7xx_hal.h first, with HAL_FLASH on."
#endif

/* An F4 below 2.7 V needs FLASH_VOLTAGE_RANGE_1 here. */
#ifndef BLOB_STM32_VOLTAGE_RANGE
#define BLOB_STM32_VOLTAGE_RANGE FLASH_VOLTAGE_RANGE_3
#endif

static inline uint32_t blob_stm32_total_size(void) {
    return (uint32_t) * (const volatile uint16_t *)FLASHSIZE_BASE << 10;
}

static inline uint32_t blob_stm32_is_upper(const blob_flash *flash) {
    return flash->address != FLASH_BASE;
}

/* Each family has these:
 *   blob_stm32_geometry    fills in the bank's sizes, and gives the number of banks, or 0
 *   blob_stm32_prepare     clears errors that earlier operations left, which would fail the next
 *   blob_stm32_write_unit
 *   blob_stm32_name_sector for HAL_FLASHEx_Erase
 *   blob_stm32_refresh     drops cached bytes of a range that has changed
 *   blob_stm32_copy        reads, and gives 1 for an ECC error
 */
#if defined(STM32F4)

static inline uint32_t blob_stm32_geometry(blob_flash *flash) {
    static const blob_sectors first[] = {{4, 16384}, {1, 65536}, {0, 0}};
    uint32_t banks = FLASH_SECTOR_TOTAL == 24 && blob_stm32_total_size() > 1u << 20 ? 2 : 1;
#ifdef FLASH_OPTCR_DB1M
    if (banks == 1 && FLASH->OPTCR & FLASH_OPTCR_DB1M) return 0;
#endif
    flash->write_size = 4;
    flash->sector_size = 131072;
    flash->first_sectors = first;
    return banks;
}

static inline void blob_stm32_prepare(void) {
    __HAL_FLASH_CLEAR_FLAG(FLASH_FLAG_OPERR | FLASH_FLAG_WRPERR | FLASH_FLAG_PGAERR |
                           FLASH_FLAG_PGPERR | FLASH_FLAG_PGSERR);
}

static inline int blob_stm32_write_unit(uint32_t address, const uint8_t *from) {
    uint32_t word, i;
    int failed = 0;
    memcpy(&word, from, sizeof word);
    if (BLOB_STM32_VOLTAGE_RANGE == FLASH_VOLTAGE_RANGE_3) {
        return HAL_FLASH_Program(FLASH_TYPEPROGRAM_WORD, address, word) != HAL_OK;
    }
    for (i = 0; i < sizeof word && !failed; i++) {
        failed = HAL_FLASH_Program(FLASH_TYPEPROGRAM_BYTE, address + i, from[i]) != HAL_OK;
    }
    return failed;
}

static inline void blob_stm32_name_sector(FLASH_EraseInitTypeDef *erase, const blob_flash *flash,
                                          uint32_t offset) {
    uint32_t bank = blob_stm32_is_upper(flash);
#ifdef SYSCFG_MEMRMP_UFB_MODE
    __HAL_RCC_SYSCFG_CLK_ENABLE();
    if (SYSCFG->MEMRMP & SYSCFG_MEMRMP_UFB_MODE) bank ^= 1;
#endif
    erase->TypeErase = FLASH_TYPEERASE_SECTORS;
    erase->Sector = 12 * bank + (offset < 65536 ? offset / 16384 : 4 + offset / 131072);
    erase->NbSectors = 1;
    erase->VoltageRange = BLOB_STM32_VOLTAGE_RANGE;
}

static inline void blob_stm32_refresh(uint32_t address, uint32_t size) {
    (void)address;
    (void)size;
    FLASH_FlushCaches();
}

static inline int blob_stm32_copy(uint8_t *to, uint32_t address, uint32_t size) {
    memcpy(to, (const void *)(uintptr_t)address, size);
    return 0;
}

#elif defined(STM32L4)

static inline uint32_t blob_stm32_geometry(blob_flash *flash) {
    flash->write_size = 8;
    flash->sector_size = FLASH_PAGE_SIZE;
#if defined(FLASH_OPTR_DBANK)
    return FLASH->OPTR & FLASH_OPTR_DBANK ? 2 : 0;
#elif defined(FLASH_OPTR_DUALBANK)
    return FLASH->OPTR & FLASH_OPTR_DUALBANK || blob_stm32_total_size() == 1u << 20 ? 2 : 0;
#else
    return 1;
#endif
}

static inline void blob_stm32_prepare(void) { __HAL_FLASH_CLEAR_FLAG(FLASH_FLAG_SR_ERRORS); }

static inline int blob_stm32_write_unit(uint32_t address, const uint8_t *from) {
    uint64_t unit;
    memcpy(&unit, from, sizeof unit);
    return HAL_FLASH_Program(FLASH_TYPEPROGRAM_DOUBLEWORD, address, unit) != HAL_OK;
}

static inline void blob_stm32_name_sector(FLASH_EraseInitTypeDef *erase, const blob_flash *flash,
                                          uint32_t offset) {
    erase->Banks = FLASH_BANK_1;
#ifdef FLASH_BANK_2
    __HAL_RCC_SYSCFG_CLK_ENABLE();
    if (blob_stm32_is_upper(flash) == !(SYSCFG->MEMRMP & SYSCFG_MEMRMP_FB_MODE)) {
        erase->Banks = FLASH_BANK_2;
    }
#endif
    erase->TypeErase = FLASH_TYPEERASE_PAGES;
    erase->Page = offset / flash->sector_size;
    erase->NbPages = 1;
}

/* The HAL has done it. */
static inline void blob_stm32_refresh(uint32_t address, uint32_t size) {
    (void)address;
    (void)size;
}

static volatile uint8_t blob_stm32_is_reading, blob_stm32_read_failed;

#ifdef __cplusplus
extern "C"
#endif
    int
    blob_stm32_nmi(void);

/* Whether this NMI came from the receiver's reading, and has been dealt with. */
int blob_stm32_nmi(void) {
    if (!blob_stm32_is_reading || !(FLASH->ECCR & FLASH_FLAG_ECCD)) return 0;
    __HAL_FLASH_CLEAR_FLAG(FLASH_FLAG_ECCD);
    blob_stm32_read_failed = 1;
    return 1;
}

static inline int blob_stm32_copy(uint8_t *to, uint32_t address, uint32_t size) {
    blob_stm32_read_failed = 0;
    blob_stm32_is_reading = 1;
    __DSB();
    memcpy(to, (const void *)(uintptr_t)address, size);
    __DSB();
    __ISB();
    blob_stm32_is_reading = 0;
    return blob_stm32_read_failed;
}

#else /* STM32H7 */

static inline uint32_t blob_stm32_geometry(blob_flash *flash) {
    flash->write_size = 4 * FLASH_NB_32BITWORD_IN_FLASHWORD;
    flash->sector_size = FLASH_SECTOR_SIZE;
#ifdef DUAL_BANK
    return 2;
#else
    return 1;
#endif
}

static inline void blob_stm32_prepare(void) {
    __HAL_FLASH_CLEAR_FLAG_BANK1(FLASH_FLAG_ALL_ERRORS_BANK1);
#ifdef DUAL_BANK
    __HAL_FLASH_CLEAR_FLAG_BANK2(FLASH_FLAG_ALL_ERRORS_BANK2);
#endif
}

static inline int blob_stm32_write_unit(uint32_t address, const uint8_t *from) {
    return HAL_FLASH_Program(FLASH_TYPEPROGRAM_FLASHWORD, address, (uintptr_t)from) != HAL_OK;
}

/* When the banks are swapped, so are their registers. */
static inline void blob_stm32_name_sector(FLASH_EraseInitTypeDef *erase, const blob_flash *flash,
                                          uint32_t offset) {
    erase->Banks = FLASH_BANK_1;
#ifdef DUAL_BANK
    if (blob_stm32_is_upper(flash)) erase->Banks = FLASH_BANK_2;
#endif
#ifdef FLASH_CR_PSIZE
    erase->VoltageRange = BLOB_STM32_VOLTAGE_RANGE;
#endif
    erase->TypeErase = FLASH_TYPEERASE_SECTORS;
    erase->Sector = offset / flash->sector_size;
    erase->NbSectors = 1;
}

static inline void blob_stm32_refresh(uint32_t address, uint32_t size) {
#if defined(__DCACHE_PRESENT) && __DCACHE_PRESENT
    SCB_InvalidateDCache_by_Addr((uint32_t *)(uintptr_t)(address & ~31u),
                                 (int32_t)(size + address % 32));
#else
    (void)address;
    (void)size;
#endif
}

/* An ECC error is a bus fault, which the CPU ignores only while FAULTMASK is set. */
static inline int blob_stm32_copy(uint8_t *to, uint32_t address, uint32_t size) {
    uint32_t masked = __get_FAULTMASK(), errors;
    blob_stm32_prepare();
    __set_FAULTMASK(1);
    SCB->CCR |= SCB_CCR_BFHFNMIGN_Msk;
    __DSB();
    __ISB();
    memcpy(to, (const void *)(uintptr_t)address, size);
    __DSB();
    SCB->CCR &= ~SCB_CCR_BFHFNMIGN_Msk;
    __ISB();
    __set_FAULTMASK(masked);
    errors = FLASH->SR1;
#ifdef DUAL_BANK
    errors |= FLASH->SR2;
#endif
    return (errors & FLASH_SR_DBECCERR) != 0;
}

#endif

static inline int blob_stm32_read(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    return blob_stm32_copy(to, ((const blob_flash *)user)->address + offset, size);
}

static inline int blob_stm32_program(void *user, uint32_t offset, const uint8_t *from,
                                     uint32_t size) {
    const blob_flash *flash = (const blob_flash *)user;
    uint32_t done;
    int failed = HAL_FLASH_Unlock() != HAL_OK;
    blob_stm32_prepare();
    for (done = 0; done < size && !failed; done += flash->write_size) {
        failed = blob_stm32_write_unit(flash->address + offset + done, from + done);
    }
    HAL_FLASH_Lock();
    blob_stm32_refresh(flash->address + offset, size);
    return failed;
}

static inline int blob_stm32_erase(void *user, uint32_t offset, uint32_t size) {
    const blob_flash *flash = (const blob_flash *)user;
    FLASH_EraseInitTypeDef erase;
    uint32_t faulty_sector;
    int failed = HAL_FLASH_Unlock() != HAL_OK;
    memset(&erase, 0, sizeof erase);
    blob_stm32_name_sector(&erase, flash, offset);
    blob_stm32_prepare();
    failed = failed || HAL_FLASHEx_Erase(&erase, &faulty_sector) != HAL_OK;
    HAL_FLASH_Lock();
    blob_stm32_refresh(flash->address + offset, size);
    return failed;
}

/* Describes the bank at the lower address for 0, and the upper for 1. Gives BLOB_E_RANGE if there
 * is no such bank, and BLOB_E_GEOMETRY if option bytes have split or joined the banks. */
static inline blob_status blob_stm32_flash(blob_flash *flash, uint32_t bank) {
    uint32_t banks;
    memset(flash, 0, sizeof *flash);
    banks = blob_stm32_geometry(flash);
    if (bank >= banks) return banks ? BLOB_E_RANGE : BLOB_E_GEOMETRY;
    flash->size = blob_stm32_total_size() / banks;
    flash->address = FLASH_BASE + bank * flash->size;
#if defined(STM32H7) && defined(DUAL_BANK)
    if (bank) flash->address = FLASH_BANK2_BASE; /* parts with 1 MiB have a gap before it */
#endif
    flash->read = blob_stm32_read;
    flash->program = blob_stm32_program;
    flash->erase = blob_stm32_erase;
    flash->user = flash;
    return BLOB_OK;
}

#endif
