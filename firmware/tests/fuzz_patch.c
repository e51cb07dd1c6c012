/* libFuzzer target for the patch decoder. An input is a 16-bit size, that much base, and a patch.
 *
 * It is decoded twice: in one call, and in scraps with the state moved between calls, as after a
 * restart. Both must agree, and neither may read outside what the format allows. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "blob_patch.h"

#define LARGEST_RESULT 65536

typedef struct {
    blob_patch_header header;
    const uint8_t *base, *body;
    uint32_t body_size, made;
    uint8_t *result;
    blob_patch *decoder;
} job;

static int fetch(const job *self, const uint8_t *from, uint32_t end, uint32_t offset, uint8_t *to,
                 uint32_t size) {
    uint32_t window = self->header.window;
    assert(offset < end && size <= end - offset);
    assert(!window || (uint64_t)offset + window >= blob_patch_made(self->decoder));
    memcpy(to, from + offset, size);
    return 0;
}

static int read_base(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    const job *self = user;
    return fetch(self, self->base, self->header.base_size, offset, to, size);
}

static int read_result(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    const job *self = user;
    return fetch(self, self->result, blob_patch_made(self->decoder), offset, to, size);
}

static uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

static blob_patch_status decode(job *self, uint32_t scrap) {
    const blob_patch_io io = {read_base, read_result, self};
    blob_patch_status status;
    blob_patch *copies[2] = {malloc(sizeof(blob_patch)), malloc(sizeof(blob_patch))};
    uint32_t call = 0;
    self->result = malloc(self->header.result_size);
    blob_patch_init(self->decoder = copies[0], &self->header);
    do {
        uint32_t taken = blob_patch_taken(self->decoder), made = blob_patch_made(self->decoder);
        blob_patch_buffers buffers;
        buffers.in = self->body + taken;
        buffers.in_size = least(self->body_size - taken, 1 + scrap * (call % 3));
        buffers.out = self->result + made;
        buffers.out_size = least(self->header.result_size - made, 1 + scrap * (call % 5));
        status = blob_patch_run(self->decoder, &io, &buffers);
        assert(blob_patch_taken(self->decoder) <= self->header.body_size);
        assert(status < 0 || buffers.out == self->result + blob_patch_made(self->decoder));
        if (++call % 16 == 0) {
            self->decoder = memcpy(copies[call / 16 % 2], self->decoder, sizeof(blob_patch));
        }
    } while (
        status == BLOB_PATCH_OUTPUT_FULL || status == BLOB_PATCH_PAUSED ||
        (status == BLOB_PATCH_NEED_INPUT && blob_patch_taken(self->decoder) < self->body_size));
    self->made = blob_patch_made(self->decoder);
    free(copies[0]);
    free(copies[1]);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    job whole, scraps;
    uint32_t base_size = size < 2 ? 0 : data[0] | (uint32_t)data[1] << 8, patch_size;
    blob_patch_status status;
    if (size < 2 + base_size) {
        return 0;
    }
    whole.base = data + 2;
    patch_size = (uint32_t)size - 2 - base_size;
    if (blob_patch_read_header(&whole.header, whole.base + base_size, patch_size) ||
        whole.header.base_size > base_size || whole.header.result_size > LARGEST_RESULT) {
        return 0;
    }
    whole.body = whole.base + base_size + whole.header.header_size;
    whole.body_size = patch_size - whole.header.header_size;
    scraps = whole;
    status = decode(&whole, LARGEST_RESULT);
    assert(decode(&scraps, 7) == status);
    assert(status < 0 || whole.made == scraps.made);
    assert(!memcmp(whole.result, scraps.result, least(whole.made, scraps.made)));
    free(whole.result);
    free(scraps.result);
    return 0;
}
