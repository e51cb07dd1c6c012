/* The flash that the firmware lends to the receiver: its geometry, and three callbacks. */
#ifndef BLOB_FLASH_H
#define BLOB_FLASH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    uint32_t count, size;
} blob_sectors;

/* Offsets count from the flash's first byte. Callbacks return 0 on success, and only once the chip
 * has finished. Those of a mapped chip leave mapped mode and restore it before they return. */
typedef struct {
    /* Any offset and size. It may fail, as on an ECC error, but must not fault. */
    int (*read)(void *user, uint32_t offset, uint8_t *to, uint32_t size);
    /* Whole write units from word-aligned RAM, each once per erase. The size is at most half of
     * the receiver's buffer, and no call crosses a multiple of that half. So for a chip that
     * programs at most a page in one command, keep that buffer to two pages or less. */
    int (*program)(void *user, uint32_t offset, const uint8_t *from, uint32_t size);
    /* Exactly one sector. Nothing depends on how erased flash reads. */
    int (*erase)(void *user, uint32_t offset, uint32_t size);
    void *user;
    /* Where the CPU sees offset 0, such as 0x90000000: a multiple of 128. For a chip that is not
     * mapped, give any address that no other flash has, and run models through blob_copy_model. */
    uint32_t address;
    uint32_t size;
    uint32_t write_size;  /* a power of two, 1 to 512 */
    uint32_t sector_size; /* a power of two, 128 or more */
    /* NULL, or runs of other sectors that come first, ended by a count of 0.
     * STM32F4: {{4, 16384}, {1, 65536}, {0, 0}}, with a sector_size of 131072. */
    const blob_sectors *first_sectors;
    /* NULL, or where a mapping that was made at run time shows offset 0. Set it before blob_init,
     * 16-byte aligned. `address` is then only what hosts are told. */
    const uint8_t *mapped;
} blob_flash;

/* Whole sectors of one flash. A size of 0 means that there is no such area. */
typedef struct {
    const blob_flash *flash;
    uint32_t offset, size;
} blob_area;

/* The size of the sector that holds `offset`. Its first byte is at a multiple of that size. */
uint32_t blob_sector_size(const blob_flash *flash, uint32_t offset);

#ifdef __cplusplus
}
#endif

#endif
