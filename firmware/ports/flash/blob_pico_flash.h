/* The receiver's flash on an RP2040 or RP2350, with the Pico SDK. Include this in one file:
 *
 *     static const blob_flash flash = BLOB_PICO_FLASH;
 *
 * Offsets count from the chip's start, so put the areas near its end, past the firmware. The
 * receiver's `buffer` needs 512 bytes. Interrupts are off during a write, so set `lockstep` in the
 * link. If the second core runs, it must first call flash_safe_execute_core_init.
 */
#ifndef BLOB_PICO_FLASH_H
#define BLOB_PICO_FLASH_H

#include <string.h>

#include "blob_flash.h"
#include "hardware/flash.h"
#include "hardware/regs/addressmap.h"
#include "pico/flash.h"

#define BLOB_PICO_PAUSE_MS 1000 /* for the other core to stop */

#ifdef __cplusplus
extern "C" char __flash_binary_end;
#else
extern char __flash_binary_end; /* from the SDK's linker script */
#endif

typedef struct {
    uint32_t offset, size;
    const uint8_t *from; /* NULL to erase */
} blob_pico_change;

/* The SDK's calls run from RAM, flush the cache, and restore execution from flash. */
static inline void blob_pico_apply(void *argument) {
    const blob_pico_change *change = (const blob_pico_change *)argument;
    if (change->from) {
        flash_range_program(change->offset, change->from, change->size);
    } else {
        flash_range_erase(change->offset, change->size);
    }
}

/* Refuses to touch the firmware, which may have grown into an area. */
static inline int blob_pico_program(void *user, uint32_t offset, const uint8_t *from,
                                    uint32_t size) {
    blob_pico_change change = {offset, size, from};
    (void)user;
    if (XIP_BASE + offset < (uintptr_t)&__flash_binary_end) return 1;
    return flash_safe_execute(blob_pico_apply, &change, BLOB_PICO_PAUSE_MS) != PICO_OK;
}

static inline int blob_pico_erase(void *user, uint32_t offset, uint32_t size) {
    return blob_pico_program(user, offset, NULL, size);
}

static inline int blob_pico_read(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    (void)user;
    memcpy(to, (const void *)(uintptr_t)(XIP_BASE + offset), size);
    return 0;
}

#define BLOB_PICO_FLASH                                                                            \
    {                                                                                              \
        blob_pico_read, blob_pico_program, blob_pico_erase, NULL, XIP_BASE, PICO_FLASH_SIZE_BYTES, \
            FLASH_PAGE_SIZE, FLASH_SECTOR_SIZE, NULL, NULL                                         \
    }

#endif
