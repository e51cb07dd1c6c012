/* Every access to flash: reading, erasing, programming, hashing and copying within areas. */
#include "receiver_internal.h"

#define HASHED_PER_STEP 4096u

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

uint32_t blob_area_sector(const blob_area *area, uint32_t offset) {
    return blob_sector_size(area->flash, area->offset + offset);
}

/* Sizes and offsets come from patches and from flash, so each access is checked once more here. */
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

blob_status blob_area_erase(blob_receiver *r, const blob_area *area, uint32_t offset,
                            uint32_t size) {
    const blob_flash *flash = area->flash;
    uint32_t at = area->offset + offset, end = at + size;
    if (is_outside(area, offset, size)) return BLOB_E_RANGE;
    while (at < end) {
        uint32_t sector = blob_sector_size(flash, at);
        if (!(at & (sector - 1))) {
            r->erases++;
            if (flash->erase(flash->user, at, sector)) return BLOB_E_WRITE;
        }
        at = (at | (sector - 1)) + 1;
    }
    return BLOB_OK;
}

blob_status blob_area_program(blob_receiver *r, const blob_area *area, uint32_t offset,
                              const void *from, uint32_t size) {
    const blob_flash *flash = area->flash;
    uint8_t *spare = spare_half(r);
    uint32_t done;
    if (is_outside(area, offset, size)) return BLOB_E_RANGE;
    for (done = 0; done < size; done += r->chunk) {
        uint32_t piece = least(size - done, r->chunk);
        if (from != spare) memcpy(spare, (const uint8_t *)from + done, piece);
        while (piece & (flash->write_size - 1)) spare[piece++] = 0;
        if (flash->program(flash->user, area->offset + offset + done, spare, piece)) {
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

blob_status blob_area_check(blob_receiver *r, const blob_area *area, uint32_t offset,
                            uint32_t size, uint32_t crc) {
    uint32_t found = 0, done;
    for (done = 0; done < size; done += r->chunk) {
        uint32_t piece = least(size - done, r->chunk);
        TRY(blob_area_read(area, offset + done, spare_half(r), piece));
        found = blob_crc32(found, spare_half(r), piece);
    }
    return found == crc ? BLOB_OK : BLOB_E_HASH;
}

blob_status blob_area_hash_step(blob_receiver *r, const blob_area *area, uint32_t size) {
    const blob_crypto *crypto = r->config->crypto;
    uint8_t *spare = spare_half(r);
    uint32_t at = r->job.cursor;
    r->job.cursor = 0;
    if (!at && crypto->hash_start(crypto->user)) return BLOB_RELEASE_E_CRYPTO;
    while (at < size) {
        uint32_t piece = least(size - at, r->chunk);
        TRY(blob_area_read(area, at, spare, piece));
        if (crypto->hash_update(crypto->user, spare, piece)) return BLOB_RELEASE_E_CRYPTO;
        at += piece;
        if (at % HASHED_PER_STEP == 0) {
            r->job.cursor = at;
            return BLOB_BUSY;
        }
    }
    return crypto->hash_finish(crypto->user, spare) ? BLOB_RELEASE_E_CRYPTO : BLOB_OK;
}

blob_status blob_area_copy_step(blob_receiver *r, const blob_area *from, uint32_t from_offset,
                                const blob_area *to, uint32_t to_offset, uint32_t size) {
    uint32_t at = r->job.cursor, piece = least(size - at, r->chunk);
    TRY(blob_area_read(from, from_offset + at, spare_half(r), piece));
    TRY(blob_area_append(r, to, to_offset + at, spare_half(r), piece));
    r->job.cursor = at + piece < size ? at + piece : 0;
    return r->job.cursor ? BLOB_BUSY : BLOB_OK;
}
