/* The NOR model. The shadow's first half marks the bits that are unsteady, and its second half
 * says what last happened to each byte. */
#include "nor.h"

#include <string.h>

enum { UNKNOWN, BLANK, WRITTEN, TORN };

/* How a cut leaves an operation. */
enum {
    UNTOUCHED,  /* it had not begun */
    COMPLETE,   /* it had just ended */
    PART_WAY,   /* done up to some byte, which is unsteady */
    SCRAMBLED,  /* each changing bit went either way, and some are unsteady */
    FLICKERING, /* reads as before, as after, or as a mixture */
    TEARS
};

static uint32_t draw(nor *chip) {
    uint32_t x = chip->random += 0x9E3779B9u;
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

static int violate(nor *chip, const char *rule) {
    if (!chip->violation) chip->violation = rule;
    return -1;
}

static int touches(uint32_t offset, uint32_t size, uint32_t other, uint32_t other_size) {
    return other_size && offset < other + other_size && other < offset + size;
}

static int is_inside(const nor *chip, uint32_t offset, uint32_t size) {
    return offset <= chip->flash.size && size <= chip->flash.size - offset;
}

static uint8_t *history(const nor *chip) { return chip->shadow + chip->flash.size; }

static int read_shadowed(nor *chip, uint32_t offset, uint8_t *to, uint32_t size) {
    uint32_t quirks = chip->geometry->quirks, mood, i;
    int blank = (quirks & (NOR_BLANK_READS_FAIL | NOR_BLANK_IS_NOISE)) &&
                memchr(history(chip) + offset, BLANK, size);
    int torn = !nor_is_steady(chip, offset, size);
    if (!blank && !torn) return 0;
    mood = draw(chip) % 5;
    if (blank && (quirks & NOR_BLANK_READS_FAIL)) return -1;
    if (torn && mood == 4 && (quirks & NOR_ECC)) return -1;
    for (i = 0; i < size; i++) {
        uint32_t flips = mood < 2 ? 0 : mood < 4 ? 0xFF : draw(chip);
        to[i] ^= (uint8_t)(chip->shadow[offset + i] & flips);
        if (blank && history(chip)[offset + i] == BLANK) to[i] = (uint8_t)((offset + i) * 167 >> 3);
    }
    return 0;
}

static int nor_read(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    nor *chip = user;
    if (!is_inside(chip, offset, size)) return violate(chip, "read outside the flash");
    if (chip->off || chip->busy) return -1;
    if (touches(offset, size, chip->bad_offset, chip->bad_size)) return -1;
    memcpy(to, chip->cells + offset, size);
    return chip->shadow ? read_shadowed(chip, offset, to, size) : 0;
}

/* What a byte becomes: `from` is NULL for an erase. */
static uint8_t outcome(const nor *chip, uint8_t old, const uint8_t *from) {
    if (chip->geometry->quirks & NOR_NO_ERASE) return from ? *from : old;
    if (!from) return chip->geometry->erased;
    return (uint8_t)(chip->geometry->erased ? old & *from : old | *from);
}

static void complete(nor *chip, uint32_t offset, const uint8_t *from, uint32_t size) {
    uint8_t *cells = chip->cells + offset;
    uint32_t i;
    if (from) {
        for (i = 0; i < size; i++) cells[i] = outcome(chip, cells[i], from + i);
    } else if (!(chip->geometry->quirks & NOR_NO_ERASE)) {
        memset(cells, chip->geometry->erased, size);
    }
    if (!chip->shadow) return;
    memset(chip->shadow + offset, 0, size);
    memset(history(chip) + offset, from ? WRITTEN : BLANK, size);
}

static void tear(nor *chip, uint32_t offset, const uint8_t *from, uint32_t size) {
    uint32_t how = draw(chip) % TEARS, edge = draw(chip) % size, i;
    if (how == UNTOUCHED) return;
    if (how == COMPLETE) {
        complete(chip, offset, from, size);
        return;
    }
    for (i = 0; i < size; i++) {
        uint8_t *cell = chip->cells + offset + i;
        uint32_t changing = *cell ^ outcome(chip, *cell, from ? from + i : NULL);
        uint32_t moved = changing, unsteady = changing;
        if (how == PART_WAY && i != edge) {
            moved = i < edge ? changing : 0;
            unsteady = 0;
        } else if (how == SCRAMBLED) {
            uint32_t bits = draw(chip);
            moved = from ? changing & bits : bits; /* an erase first programs every cell */
            unsteady &= bits >> 8;
        }
        *cell ^= (uint8_t)moved;
        if (!chip->shadow) continue;
        chip->shadow[offset + i] |= (uint8_t)unsteady;
        history(chip)[offset + i] = TORN;
    }
}

static int operate(nor *chip, uint32_t offset, const uint8_t *from, uint32_t size) {
    chip->busy = 1;
    if (chip->during) chip->during(chip);
    chip->busy = 0;
    if (chip->cut_in && --chip->cut_in == 0) chip->off = 1;
    if (touches(offset, size, chip->worn_offset, chip->worn_size)) return -1;
    (chip->off ? tear : complete)(chip, offset, from, size);
    return chip->off ? -1 : 0;
}

static int is_blank(const nor *chip, uint32_t offset, uint32_t size) {
    for (; size; size--, offset++) {
        int last = chip->shadow ? history(chip)[offset] : UNKNOWN;
        if (last > BLANK) return 0;
        if (chip->geometry->quirks & NOR_NO_ERASE) continue;
        if (chip->cells[offset] != chip->geometry->erased) return 0;
    }
    return 1;
}

static int nor_program(void *user, uint32_t offset, const uint8_t *from, uint32_t size) {
    nor *chip = user;
    const nor_geometry *geometry = chip->geometry;
    if (chip->off) return -1;
    if (!size || !is_inside(chip, offset, size)) return violate(chip, "write outside the flash");
    if ((offset | size) % geometry->write_size) return violate(chip, "write of part of a unit");
    if ((uintptr_t)from - (uintptr_t)chip->cells < chip->flash.size) {
        return violate(chip, "write from mapped flash, which cannot be read meanwhile");
    }
    if (!is_blank(chip, offset, size)) return violate(chip, "second write to a unit");
    chip->programs++;
    chip->microseconds += (uint64_t)geometry->program_us * size / geometry->program_size;
    return operate(chip, offset, from, size);
}

static int nor_erase(void *user, uint32_t offset, uint32_t size) {
    nor *chip = user;
    if (chip->off) return -1;
    if (!is_inside(chip, offset, size)) return violate(chip, "erase outside the flash");
    if (size != blob_sector_size(&chip->flash, offset) || offset % size) {
        return violate(chip, "erase of something other than a sector");
    }
    chip->erases++;
    chip->microseconds += (uint64_t)chip->geometry->erase_us * size / chip->geometry->sector_size;
    if (chip->wear) chip->wear[nor_sector_index(chip, offset)]++;
    if (touches(offset, size, chip->bad_offset, chip->bad_size)) {
        uint32_t end = chip->bad_offset + chip->bad_size;
        chip->bad_offset = offset + size;
        chip->bad_size = end > chip->bad_offset ? end - chip->bad_offset : 0;
    }
    return operate(chip, offset, NULL, size);
}

void nor_init(nor *chip, const nor_geometry *geometry, uint8_t *cells, uint32_t size,
              uint8_t *shadow) {
    memset(chip, 0, sizeof *chip);
    chip->flash.read = nor_read;
    chip->flash.program = nor_program;
    chip->flash.erase = nor_erase;
    chip->flash.user = chip;
    chip->flash.address = geometry->address;
    chip->flash.size = size;
    chip->flash.write_size = geometry->write_size;
    chip->flash.sector_size = geometry->sector_size;
    chip->flash.first_sectors = geometry->first_sectors;
    chip->flash.mapped = chip->cells = cells;
    chip->geometry = geometry;
    chip->shadow = shadow;
}

int nor_mapped_read(nor *chip, const uint8_t *from, uint8_t *to, uint32_t size) {
    return nor_read(chip, (uint32_t)(from - chip->cells), to, size);
}

int nor_is_steady(const nor *chip, uint32_t offset, uint32_t size) {
    return memchr(history(chip) + offset, TORN, size) == NULL;
}

uint32_t nor_sector_index(const nor *chip, uint32_t offset) {
    const blob_sectors *run = chip->flash.first_sectors;
    uint32_t index = 0;
    for (; run && run->count; run++) {
        if (offset < run->count * run->size) return index + offset / run->size;
        offset -= run->count * run->size;
        index += run->count;
    }
    return index + offset / chip->flash.sector_size;
}
