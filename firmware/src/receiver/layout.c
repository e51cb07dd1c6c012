/* Refuses a configuration on which the receiver could not keep its promises. */
#include "receiver_internal.h"

#define AREAS 6
#define MODEL_ALIGNMENT 16u
#define LARGEST_CHUNK 512u
#define SMALLEST_CHUNK 32u /* a digest must fit */

/* The areas of all partitions, numbered through. */
NOT_INLINED static const blob_area *area_at(const blob_config *config, uint32_t index) {
    static const uint8_t fields[AREAS] = {
        offsetof(blob_partition, slots),   offsetof(blob_partition, slots) + sizeof(blob_area),
        offsetof(blob_partition, state),   offsetof(blob_partition, staging),
        offsetof(blob_partition, scratch), offsetof(blob_partition, local)};
    const char *partition = (const char *)&config->partitions[index / AREAS];
    return (const blob_area *)(const void *)(partition + fields[index % AREAS]);
}

/* Also lowers the chunk to the area's smallest sector, so that no chunk spans two. */
NOT_INLINED static blob_status check_area(blob_receiver *r, const blob_area *area) {
    const blob_flash *flash = area->flash;
    uint32_t at = 0;
    if (!flash || !flash->read || !flash->program || !flash->erase) return BLOB_E_CONFIG;
    if (area->offset > flash->size || area->size > flash->size - area->offset) {
        return BLOB_E_OUTSIDE;
    }
    if (flash->address % SMALLEST_SECTOR) return BLOB_E_ADDRESS;
    while (at < area->size) {
        uint32_t sector = blob_area_sector(area, at), unit = flash->write_size;
        /* Both are powers of two, and a unit divides both a sector and the largest chunk. */
        if (sector < SMALLEST_SECTOR || sector & (sector - 1) || unit & (unit - 1) ||
            (sector | LARGEST_CHUNK) & (unit - 1)) {
            return BLOB_E_GEOMETRY;
        }
        if ((area->offset + at) & (sector - 1) || sector > area->size - at) return BLOB_E_ALIGNMENT;
        r->chunk = least(r->chunk, sector);
        at += sector;
    }
    return BLOB_OK;
}

/* Two blob_flash structs may describe one chip, so this compares the CPU's addresses. */
static int overlap(const blob_area *a, const blob_area *b) {
    uintptr_t apart;
    if (!b->size) return 0;
    apart = (uintptr_t)blob_area_mapped(a) - (uintptr_t)blob_area_mapped(b);
    return apart < b->size || 0 - apart < a->size;
}

/* Whether a sector starts at every multiple of `step`. */
static int splits_at(const blob_area *area, uint32_t step) {
    return !((area->offset | step) & (blob_largest_sector(area) - 1));
}

static int has_banks(const blob_area *area, uint32_t count) {
    return area->size >= count * bank_size(area) && !(area->size % STATE_PAGE) &&
           splits_at(area, area->size);
}

static blob_status check_partition(const blob_partition *layout) {
    const blob_area *slots = layout->slots;
    if (layout->builtin ? !layout->builtin_size : layout->builtin_size) return BLOB_E_BUILTIN;
    /* An unaligned model would fault only on the day that the device falls back to it. */
    if ((uintptr_t)layout->builtin % MODEL_ALIGNMENT) return BLOB_E_BUILTIN;
    if (slots[0].size <= BLOB_RELEASE_MAX) return BLOB_E_AREA_SIZE;
    if (!has_banks(&layout->state, 3)) return BLOB_E_STATE_AREA;
    if (layout->local.size) {
        if (!BLOB_WITH_LOCAL) return BLOB_E_COMPILED_OUT;
        if (!splits_at(&layout->local, layout->local.size / 2)) return BLOB_E_LOCAL_AREA;
    }
    if (slots[1].size) return slots[1].size <= BLOB_RELEASE_MAX ? BLOB_E_AREA_SIZE : BLOB_OK;
    if (!BLOB_WITH_ONE_SLOT) return BLOB_E_COMPILED_OUT;
    if (layout->staging.size <= sizeof(blob_head)) return BLOB_E_AREA_SIZE;
    if (!has_banks(&layout->scratch, 2) || !splits_at(slots, bank_size(&layout->scratch))) {
        return BLOB_E_SCRATCH_AREA;
    }
    return BLOB_OK;
}

/* A name of 1 to `limit` bytes, and not `other`. The C library's string functions are large. */
NOT_INLINED static int is_name(const char *name, uint32_t limit, const char *other) {
    if (!name) return 0;
    do {
        if (other && *other++ != *name) other = NULL;
        if (!*name++) return !other;
    } while (limit--);
    return 0;
}

NOT_INLINED static blob_status check_fields(const blob_config *config) {
    uint32_t i, j;
    if (!config->partitions || config->partition_count - 1 > UINT8_MAX || !config->memory ||
        !config->buffer || !config->crypto || !config->crypto->hash_start) {
        return BLOB_E_CONFIG;
    }
    if (config->decryption) {
        if (!BLOB_WITH_DECRYPTION) return BLOB_E_COMPILED_OUT;
        if (!config->decryption->step) return BLOB_E_CONFIG;
    }
    if (config->allow & BLOB_ALLOW_UNSIGNED && (config->keys[0] || config->keys[1])) {
        return BLOB_E_UNSIGNED_WITH_KEYS;
    }
    if (!is_name(config->product, BLOB_PRODUCT_MAX, "")) return BLOB_E_NAME;
    for (i = 0; i < config->partition_count; i++) {
        for (j = 0; j <= i; j++) {
            const char *other = j < i ? config->partitions[j].name : "";
            if (!is_name(config->partitions[i].name, BLOB_PARTITION_MAX, other)) return BLOB_E_NAME;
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
        needed |= area->flash->write_size; /* a power of two, so each has its own bit */
        for (j = 0; j < i; j++) {
            if (overlap(area, area_at(config, j))) return BLOB_E_OVERLAP;
        }
    }
    for (i = 0; i < config->partition_count; i++) TRY(check_partition(&config->partitions[i]));
    r->output = (uint8_t *)config->buffer;
    r->spare = r->output + r->chunk;
    return 2 * r->chunk <= needed ? BLOB_E_BUFFER : BLOB_OK;
}
