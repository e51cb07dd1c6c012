/* What the parts of blob_view share. */
#ifndef BLOB_VIEW_PRIVATE_H
#define BLOB_VIEW_PRIVATE_H

#include <string.h>

#include "blob_view.h"

#define VIEW_ENTRY_SIZE 12u

enum {
    VIEW_RECORD_LIST = 8, /* added to the type of a key */
    VIEW_RECORD_TENSOR = 33,
    VIEW_RECORD_PROBE_INPUT = 34,
    VIEW_RECORD_PROBE_OUTPUT = 35
};

typedef struct {
    uint32_t type;
    const char *name;
    const uint8_t *value;
    uint32_t size;
} view_record;

/* Reads the record at *position, which starts as view->records, and moves on. 0 at the end. */
int blob_view_next_record(const blob_view *view, uint32_t *position, view_record *record);

/* Describes a tensor of a whole blob from its flatbuffer, apart from the data. */
blob_view_status blob_view_graph_tensor(const blob_view *view, blob_tensor *tensor);

/* Volatile, or compilers would merge the bytes into one access, on which some memories fault. */
static inline uint32_t view_u16(const volatile uint8_t *bytes) {
    uint32_t low = bytes[0];
    return low | (uint32_t)bytes[1] << 8;
}

static inline uint32_t view_u32(const uint8_t *bytes) {
    return view_u16(bytes) | view_u16(bytes + 2) << 16;
}

static inline uint64_t view_u64(const uint8_t *bytes) {
    return view_u32(bytes) | (uint64_t)view_u32(bytes + 4) << 32;
}

static inline float view_f32(const uint8_t *bytes) {
    uint32_t bits = view_u32(bytes);
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Moves *position on by `count` elements, if that keeps it within `end`. */
static inline int view_skip(uint32_t *position, uint32_t count, uint32_t element_size,
                            uint32_t end) {
    if (*position > end || count > (end - *position) / element_size) {
        return 0;
    }
    *position += count * element_size;
    return 1;
}

#endif
