/* The local area: weights trained on the device. A save fills the half that is not in use, and a
 * commit of the partition's record then switches to it. */
#include "receiver_internal.h"

#if BLOB_WITH_LOCAL

typedef struct {
    uint8_t magic[4];
    uint32_t size, steps, samples;
    uint8_t base[BLOB_HASH_SIZE];
    uint32_t content_crc;
    uint32_t reserved[2];
    uint32_t crc;
} local_header;

#define MAGIC "BLC\1"
#define HEADER_SIZE ((uint32_t)sizeof(local_header))

typedef struct {
    blob_area half;
    uint32_t size; /* so far; what is past the last whole chunk waits in the spare half */
} local_writer;

static blob_area half_of(const blob_partition_memory *p, uint32_t number) {
    blob_area half = p->layout->local;
    half.size /= 2;
    if (number == 2) half.offset += half.size;
    return half;
}

static blob_status flush(blob_receiver *r, const local_writer *writer, uint32_t size) {
    return blob_area_append(r, &writer->half, writer->size - size, r->spare, size);
}

static blob_status put(blob_receiver *r, local_writer *writer, const void *bytes, uint32_t size) {
    const uint8_t *from = (const uint8_t *)bytes;
    while (size) {
        uint32_t filled = writer->size % r->chunk, piece = least(size, r->chunk - filled);
        memcpy(r->spare + filled, from, piece);
        writer->size += piece;
        from += piece;
        size -= piece;
        if (filled + piece == r->chunk) TRY(flush(r, writer, r->chunk));
    }
    return BLOB_OK;
}

static blob_status read_header(const blob_area *half, local_header *header) {
    TRY(blob_area_read(half, 0, header, HEADER_SIZE));
    if (memcmp(header->magic, MAGIC, 4) ||
        header->crc != blob_crc32(0, header, offsetof(local_header, crc))) {
        return BLOB_E_HASH;
    }
    return BLOB_OK;
}

static blob_status check_half(blob_receiver *r, const blob_area *half, local_header *header) {
    uint32_t crc = 0, at;
    TRY(read_header(half, header));
    for (at = 0; at < header->size; at += r->chunk) {
        uint32_t piece = least(header->size - at, r->chunk);
        TRY(blob_area_read(half, HEADER_SIZE + at, r->spare, piece));
        crc = blob_crc32(crc, r->spare, piece);
    }
    return crc == header->content_crc ? BLOB_OK : BLOB_E_HASH;
}

static blob_status write_half(blob_receiver *r, local_writer *writer, local_header *header,
                              const blob_piece *pieces, uint32_t count) {
    uint32_t i;
    memcpy(header->magic, MAGIC, 4);
    header->crc = blob_crc32(0, header, offsetof(local_header, crc));
    TRY(put(r, writer, header, HEADER_SIZE));
    for (i = 0; i < count; i++) TRY(put(r, writer, pieces[i].bytes, pieces[i].size));
    TRY(flush(r, writer, writer->size % r->chunk));
    return check_half(r, &writer->half, header);
}

blob_status blob_local_save(blob_receiver *r, uint32_t partition, const blob_piece *pieces,
                            uint32_t count, uint32_t steps, uint32_t samples) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    local_header header;
    local_writer writer;
    blob_record next;
    uint32_t i;
    if (!p) return BLOB_E_RANGE;
    if (!p->layout->local.size) return BLOB_E_NO_LOCAL;
    if (!p->active) return BLOB_E_NO_MODEL;
    writer.half = half_of(p, p->record.local_half == 1 ? 2 : 1);
    writer.size = 0;
    memset(&header, 0, sizeof header);
    for (i = 0; i < count; i++) {
        if (pieces[i].size > writer.half.size - HEADER_SIZE - header.size) return BLOB_E_TOO_LARGE;
        header.size += pieces[i].size;
        header.content_crc = blob_crc32(header.content_crc, pieces[i].bytes, pieces[i].size);
    }
    header.steps = steps;
    header.samples = samples;
    memcpy(header.base, p->active->hash, BLOB_HASH_SIZE);
    if (!p->settled) TRY(blob_settle(r, p));
    TRY(write_half(r, &writer, &header, pieces, count));
    next = p->record;
    next.local_half = p->record.local_half == 1 ? 2 : 1;
    return blob_commit(r, p, &next);
}

static blob_status find_half(const blob_partition_memory *p, blob_area *half) {
    if (!p) return BLOB_E_RANGE;
    if (!p->layout->local.size || !p->record.local_half) return BLOB_E_NO_LOCAL;
    *half = half_of(p, p->record.local_half);
    return BLOB_OK;
}

blob_status blob_local_open(blob_receiver *r, uint32_t partition, blob_local *local) {
    const blob_partition_memory *p = blob_partition_at(r, partition);
    local_header header;
    blob_area half;
    memset(local, 0, sizeof *local);
    TRY(find_half(p, &half));
    TRY(check_half(r, &half, &header));
    local->data = blob_area_mapped(&half) + HEADER_SIZE;
    local->size = header.size;
    local->steps = header.steps;
    local->samples = header.samples;
    local->crc = header.content_crc;
    memcpy(local->base, header.base, BLOB_HASH_SIZE);
    local->fits = p->active && memcmp(header.base, p->active->hash, BLOB_HASH_SIZE) == 0;
    return BLOB_OK;
}

blob_status blob_local_read(blob_receiver *r, uint32_t partition, uint32_t offset, uint8_t *to,
                            uint32_t size) {
    local_header header;
    blob_area half;
    TRY(find_half(blob_partition_at(r, partition), &half));
    TRY(read_header(&half, &header));
    if (offset > header.size || size > header.size - offset) return BLOB_E_RANGE;
    return blob_area_read(&half, HEADER_SIZE + offset, to, size);
}

#endif
