/* Refuses a configuration on which the receiver could not keep its promises. */
#include "receiver_internal.h"

#define AREAS 6
#define LARGEST_CHUNK 512u
#define SMALLEST_CHUNK 32u /* a digest must fit */
#define SMALLEST_SECTOR 128u

static int is_power_of_two(uint32_t n) { return n && !(n & (n - 1)); }

/* The areas of all partitions, numbered through. */
static const blob_area *area_at(const blob_config *config, uint32_t index) {
    static const uint8_t fields[AREAS] = {
        offsetof(blob_partition, slots),   offsetof(blob_partition, slots) + sizeof(blob_area),
        offsetof(blob_partition, state),   offsetof(blob_partition, staging),
        offsetof(blob_partition, scratch), offsetof(blob_partition, local)};
    const char *partition = (const char *)&config->partitions[index / AREAS];
    return (const blob_area *)(const void *)(partition + fields[index % AREAS]);
}

/* Also lowers the chunk to the area's smallest sector, so that no chunk spans two. */
static blob_status check_area(blob_receiver *r, const blob_area *area) {
    const blob_flash *flash = area->flash;
    uint32_t at = 0;
    if (!flash || !flash->read || !flash->program || !flash->erase) return BLOB_E_CONFIG;
    if (area->offset > flash->size || area->size > flash->size - area->offset) {
        return BLOB_E_ALIGNMENT;
    }
    while (at < area->size) {
        uint32_t sector = blob_area_sector(area, at);
        if (!is_power_of_two(sector) || sector < SMALLEST_SECTOR ||
            !is_power_of_two(flash->write_size) ||
            flash->write_size > least(sector, LARGEST_CHUNK)) {
            return BLOB_E_GEOMETRY;
        }
        if ((flash->address | (area->offset + at)) % SMALLEST_SECTOR ||
            (area->offset + at) % sector || sector > area->size - at) {
            return BLOB_E_ALIGNMENT;
        }
        r->chunk = least(r->chunk, sector);
        at += sector;
    }
    return BLOB_OK;
}

/* Two blob_flash structs may describe one chip, so the CPU's addresses are compared too. */
static int overlap(const blob_area *a, const blob_area *b) {
    uintptr_t first, second;
    if (!b->size) return 0;
    first = (uintptr_t)mapped(a);
    second = (uintptr_t)mapped(b);
    return first - second < b->size || second - first < a->size;
}

uint32_t blob_bank_size(const blob_area *area) {
    uint32_t bank = STATE_PAGE, at, sector;
    for (at = 0; at < area->size; at += sector) {
        sector = blob_area_sector(area, at);
        if (sector > bank) bank = sector;
    }
    return bank;
}

/* Whether a sector starts at every multiple of `bank`. */
static int splits_at(const blob_area *area, uint32_t bank) {
    uint32_t at;
    for (at = 0; at < area->size; at += bank) {
        if ((area->offset + at) % blob_area_sector(area, at)) return 0;
    }
    return 1;
}

static int has_banks(const blob_area *area, uint32_t count) {
    uint32_t bank = blob_bank_size(area);
    return area->size / bank >= count && area->size % bank == 0 && splits_at(area, bank);
}

static blob_status check_partition(const blob_partition *layout) {
    const blob_area *slots = layout->slots;
    if (!layout->builtin != !layout->builtin_size) return BLOB_E_CONFIG;
    if (slots[0].size <= BLOB_RELEASE_MAX || !has_banks(&layout->state, 3)) return BLOB_E_AREA_SIZE;
    if (layout->local.size) {
        if (!BLOB_WITH_LOCAL) return BLOB_E_CONFIG;
        if (!splits_at(&layout->local, layout->local.size / 2)) return BLOB_E_AREA_SIZE;
    }
    if (slots[1].size) return slots[1].size <= BLOB_RELEASE_MAX ? BLOB_E_AREA_SIZE : BLOB_OK;
    if (!BLOB_WITH_ONE_SLOT) return BLOB_E_CONFIG;
    if (layout->staging.size <= sizeof(blob_head) || !has_banks(&layout->scratch, 2) ||
        !splits_at(slots, blob_bank_size(&layout->scratch))) {
        return BLOB_E_AREA_SIZE;
    }
    return BLOB_OK;
}

static int is_name(const char *name, size_t limit) { return name && strlen(name) - 1 < limit; }

static blob_status check_fields(const blob_config *config) {
    const blob_crypto *crypto = config->crypto;
    uint32_t i, j;
    if (!is_name(config->product, BLOB_PRODUCT_MAX) || !config->partitions || !config->memory ||
        config->partition_count - 1 > UINT8_MAX || !config->buffer || !crypto ||
        !crypto->hash_start || !crypto->hash_update || !crypto->hash_finish) {
        return BLOB_E_CONFIG;
    }
    if ((config->keys[0] || config->keys[1]) &&
        (!crypto->verify || config->allow & BLOB_ALLOW_UNSIGNED)) {
        return BLOB_E_CONFIG;
    }
    for (i = 0; i < config->partition_count; i++) {
        const char *name = config->partitions[i].name;
        if (!is_name(name, BLOB_PARTITION_MAX)) return BLOB_E_CONFIG;
        for (j = 0; j < i; j++) {
            if (strcmp(name, config->partitions[j].name) == 0) return BLOB_E_CONFIG;
        }
    }
    return BLOB_OK;
}

blob_status blob_check_layout(blob_receiver *r) {
    const blob_config *config = r->config;
    uint32_t needed = SMALLEST_CHUNK, i, j;
    TRY(check_fields(config));
    for (r->chunk = LARGEST_CHUNK; r->chunk > config->buffer_size / 2;) r->chunk /= 2;
    for (i = 0; i < config->partition_count * AREAS; i++) {
        const blob_area *area = area_at(config, i);
        if (!area->size) continue;
        TRY(check_area(r, area));
        if (area->flash->write_size > needed) needed = area->flash->write_size;
        for (j = 0; j < i; j++) {
            if (overlap(area, area_at(config, j))) return BLOB_E_OVERLAP;
        }
    }
    for (i = 0; i < config->partition_count; i++) TRY(check_partition(&config->partitions[i]));
    return r->chunk < needed ? BLOB_E_BUFFER : BLOB_OK;
}
