/* A model of NOR flash for simulators and tests, on memory that the caller supplies.
 *
 * Erasing works by sector and programming only moves bits away from the erased value. A power cut
 * tears the running operation, and its cells then read differently from one time to the next.
 */
#ifndef NOR_H
#define NOR_H

#include "blob_flash.h"

#define NOR_BLANK_READS_FAIL 1u /* reading an erased unit is an error */
#define NOR_ECC 2u              /* reading a torn unit may be an error */
#define NOR_BLANK_IS_NOISE 4u   /* erased units read as arbitrary bytes, as through decryption */
#define NOR_NO_ERASE 8u         /* an erase leaves the old bytes, and programming replaces them */

typedef struct {
    const char *name;
    uint32_t address;
    uint32_t write_size, sector_size;
    const blob_sectors *first_sectors;
    uint8_t erased;                    /* 0xFF or 0x00 */
    uint8_t quirks;                    /* NOR_... */
    uint32_t erase_us;                 /* for a sector of sector_size */
    uint32_t program_us, program_size; /* so long for so many bytes; times are 0 where unknown */
} nor_geometry;

extern const nor_geometry nor_geometries[]; /* ended by a NULL name; the first is the MX25R6435F */

const nor_geometry *nor_find(const char *name); /* or NULL */

typedef struct nor {
    blob_flash flash; /* give this to the receiver */
    const nor_geometry *geometry;
    uint8_t *cells, *shadow;

    /* The caller may set these at any time. */
    uint32_t cut_in;                 /* n > 0: the power fails in the nth write or erase from now */
    uint32_t random;                 /* the seed of all that is arbitrary */
    uint32_t bad_offset, bad_size;   /* reads that touch this range fail until it is erased */
    uint32_t worn_offset, worn_size; /* writes and erases that touch this range fail */
    uint32_t *wear;                  /* NULL, or an erase count for each nor_sector_index */
    void (*during)(struct nor *chip); /* NULL, or called amid each write, like an interrupt */

    /* And read or zero these. */
    uint8_t off;  /* after a cut, every call fails until the caller zeroes this */
    uint8_t busy; /* a write or erase is running */
    uint32_t programs, erases;
    uint64_t microseconds; /* what the real part would have spent; the model never sleeps */
    const char *violation; /* the first rule that the chip's user broke, or NULL */
} nor;

#define NOR_SHADOW_SIZE(size) (2 * (size))

/* `cells` holds the flash's bytes and is left as it is; fill a new one with geometry->erased.
 * `shadow` is NOR_SHADOW_SIZE(size) zeroed bytes that track torn and written cells. With NULL,
 * torn bits are arbitrary but steady, and only the cells tell what was written. */
void nor_init(nor *chip, const nor_geometry *geometry, uint8_t *cells, uint32_t size,
              uint8_t *shadow);

/* A read through the memory map. It fails during a write or erase. Returns 0 on success. */
int nor_mapped_read(nor *chip, const uint8_t *from, uint8_t *to, uint32_t size);

/* Whether no cell in the range was left torn. Needs the shadow. */
int nor_is_steady(const nor *chip, uint32_t offset, uint32_t size);

uint32_t nor_sector_index(const nor *chip, uint32_t offset);

#endif
