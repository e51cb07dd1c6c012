/* Every access to flash: reading, erasing, programming, hashing and copying within areas. */
#include "receiver_internal.h"

#define HASHED_PER_STEP 4096u

void blob_copy(void *to, const void *from, uint32_t size) { memcpy(to, from, size); }

uint32_t blob_crc32(uint32_t crc, const void *bytes, uint32_t size) {
    const uint8_t *at = (const uint8_t *)bytes;
    crc = ~crc;
    while (size--) {
        int bit;
        crc ^= *at++;
        for (bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320u & (0u - (crc & 1)));
    }
    return ~crc;
}

uint32_t blob_sector_size(const blob_flash *flash, uint32_t offset) {
    const blob_sectors *run = flash->first_sectors;
    for (; run && run->count; run++) {
        if (offset < run->count * run->size) return run->size;
        offset -= run->count * run->size;
    }
    return flash->sector_size;
}

const uint8_t *blob_area_mapped(const blob_area *area) {
    const blob_flash *flash = area->flash;
    return flash->mapped ? flash->mapped + area->offset
                         : (const uint8_t *)(uintptr_t)(flash->address + area->offset);
}

uint32_t blob_area_sector(const blob_area *area, uint32_t offset) {
    return blob_sector_size(area->flash, area->offset + offset);
}

uint32_t blob_largest_sector(const blob_area *area) {
    uint32_t largest = SMALLEST_SECTOR, at;
    for (at = 0; at < area->size; at += SMALLEST_SECTOR) {
        uint32_t sector = blob_area_sector(area, at);
        if (sector > largest) largest = sector;
    }
    return largest;
}

/* Sizes and offsets come from patches and from flash, so they are checked once more here. A range
 * is programmed only after it was erased. */
static int is_outside(const blob_area *area, uint32_t offset, uint32_t size) {
    return offset > area->size || size > area->size - offset;
}

blob_status blob_area_read(const blob_area *area, uint32_t offset, void *to, uint32_t size) {
    const blob_flash *flash = area->flash;
    if (is_outside(area, offset, size)) return BLOB_E_RANGE;
    if (size && flash->read(flash->user, area->offset + offset, (uint8_t *)to, size)) {
        return BLOB_E_READ;
    }
    return BLOB_OK;
}

blob_status blob_source_read(const blob_source_memory *source, uint32_t offset, uint8_t *to,
                             uint32_t size) {
    if (offset > source->size || size > source->size - offset) return BLOB_E_RANGE;
    if (source->area) return blob_area_read(source->area, offset, to, size);
    memcpy(to, source->data + offset, size);
    return BLOB_OK;
}

blob_status blob_area_erase(blob_receiver *r, const blob_area *area, uint32_t offset,
                            uint32_t size) {
    const blob_flash *flash = area->flash;
    uint32_t at = area->offset + offset, end = at + size;
    if (is_outside(area, offset, size)) return BLOB_E_RANGE;
    while (at < end) {
        uint32_t sector = blob_sector_size(flash, at);
        if (!(at & (sector - 1))) {
            r->job.erases++;
            if (flash->erase(flash->user, at, sector)) return BLOB_E_WRITE;
        }
        at = (at | (sector - 1)) + 1;
    }
    return BLOB_OK;
}

blob_status blob_area_program(blob_receiver *r, const blob_area *area, uint32_t offset,
                              const void *from, uint32_t size) {
    const blob_flash *flash = area->flash;
    uint8_t *spare = r->spare;
    uint32_t done;
    for (done = 0; done < size; done += r->chunk) {
        const uint8_t *bytes = (const uint8_t *)from + done;
        uint32_t piece = least(size - done, r->chunk), padded = piece;
        if (bytes != spare) memcpy(spare, bytes, piece);
        while (padded & (flash->write_size - 1)) spare[padded++] = 0;
        if (flash->program(flash->user, area->offset + offset + done, spare, padded)) {
            return BLOB_E_WRITE;
        }
        if (bytes == spare) break;
        if (blob_area_read(area, offset + done, spare, piece) || memcmp(spare, bytes, piece)) {
            return BLOB_E_WRITE;
        }
    }
    return BLOB_OK;
}

blob_status blob_area_append(blob_receiver *r, const blob_area *area, uint32_t offset,
                             const void *from, uint32_t size) {
    TRY(blob_area_erase(r, area, offset, size));
    return blob_area_program(r, area, offset, from, size);
}

blob_status blob_hash_step(blob_receiver *r, const blob_source_memory *source, const uint8_t *hash,
                           uint32_t compared) {
    const blob_crypto *crypto = r->config->crypto;
    uint8_t *spare = r->spare;
    uint32_t at = r->job.cursor;
    r->job.cursor = 0;
    if (!at && crypto->hash_start(crypto->user)) return BLOB_RELEASE_E_CRYPTO;
    while (at < source->size) {
        uint32_t piece = least(source->size - at, r->chunk);
        TRY(blob_source_read(source, at, spare, piece));
        if (crypto->hash_update(crypto->user, spare, piece)) return BLOB_RELEASE_E_CRYPTO;
        at += piece;
        if (at % HASHED_PER_STEP == 0) {
            r->job.cursor = at;
            return BLOB_BUSY;
        }
    }
    if (crypto->hash_finish(crypto->user, spare)) return BLOB_RELEASE_E_CRYPTO;
    return memcmp(spare, hash, compared) ? BLOB_E_HASH : BLOB_OK;
}

blob_status blob_area_copy_step(blob_receiver *r, const blob_area *from, uint32_t from_offset,
                                const blob_area *to, uint32_t to_offset, uint32_t size) {
    uint32_t at = r->job.cursor, piece = least(size - at, r->chunk);
    TRY(blob_area_read(from, from_offset + at, r->spare, piece));
    TRY(blob_area_append(r, to, to_offset + at, r->spare, piece));
    r->job.cursor = at + piece < size ? at + piece : 0;
    return r->job.cursor ? BLOB_BUSY : BLOB_OK;
}
