/* The patch header. */
#include <string.h>

#include "blob_patch.h"

#define HAS_BASE 0x01
#define HAS_OPTIONS 0x02
#define OPTIONS_MAX 64

typedef struct {
    const uint8_t *bytes;
    uint32_t size, at;
} reader;

/* Past the end it gives zeros, and `at` tells. */
static uint32_t next_byte(reader *from) {
    uint32_t at = from->at++;
    return at < from->size ? from->bytes[at] : 0;
}

/* Seven bits a byte, low ones first. Gives all ones for a number that is too long. */
static uint32_t next_number(reader *from) {
    uint32_t value = 0, shift, byte;
    for (shift = 0; shift < 32; shift += 7) {
        byte = next_byte(from);
        value |= (byte & 127) << shift;
        if (byte < (shift == 28 ? 16 : 128)) {
            return value;
        }
    }
    return ~(uint32_t)0;
}

static void next_hash(reader *from, uint8_t *to) {
    uint32_t i;
    for (i = 0; i < 32; i++) {
        to[i] = (uint8_t)next_byte(from);
    }
}

blob_patch_status blob_patch_read_header(blob_patch_header *header, const uint8_t *bytes,
                                         uint32_t size) {
    reader from;
    uint32_t flags, options = 0;
    if ((size > 0 && bytes[0] != 0xB7) || (size > 1 && bytes[1] != 'P')) {
        return BLOB_PATCH_E_FOREIGN;
    }
    if (size < 5) {
        return BLOB_PATCH_NEED_INPUT;
    }
    if (bytes[2] - 1u >= BLOB_PATCH_CODEC || bytes[3] > BLOB_PATCH_MEMORY / 256) {
        return BLOB_PATCH_E_CODEC;
    }
    from.bytes = bytes;
    from.size = size;
    from.at = 5;
    flags = bytes[4];
    memset(header, 0, sizeof *header);
    header->is_codec_2 = BLOB_WITH_ETHOS_U && bytes[2] == 2;
    header->window = flags >> 3 ? 1ul << (flags >> 3) : 0;
    header->body_size = next_number(&from);
    header->result_size = next_number(&from);
    next_hash(&from, header->result);
    if (flags & HAS_BASE) {
        uint32_t growth = next_number(&from);
        header->base_size = header->result_size - (growth & 1 ? ~(growth >> 1) : growth >> 1);
        next_hash(&from, header->base);
    }
    if (flags & HAS_OPTIONS) {
        options = next_byte(&from);
    }
    from.at += options;
    header->header_size = (uint16_t)from.at;
    if (options <= OPTIONS_MAX && from.at > size) {
        return BLOB_PATCH_NEED_INPUT;
    }
    if (options > OPTIONS_MAX || flags & 4 || !header->body_size || !header->result_size ||
        (flags & HAS_BASE && !header->base_size) ||
        (header->body_size | header->result_size | header->base_size) >> 31) {
        return BLOB_PATCH_E_DAMAGED;
    }
    return BLOB_PATCH_DONE;
}
