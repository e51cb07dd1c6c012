/* The self-test: a stored input, and the comparison with the stored output. */
#include "view_private.h"

enum { AT_TYPE = 0, AT_TOLERANCE = 4, AT_DATA = 8 };

static blob_view_status find(const blob_view *view, uint32_t type, uint32_t number,
                             blob_sample *sample) {
    uint32_t position = view->records;
    view_record record;
    memset(sample, 0, sizeof *sample);
    while (blob_view_next_record(view, &position, &record)) {
        if (record.type != type || number--) {
            continue;
        }
        if (record.size < AT_DATA) {
            return BLOB_VIEW_E_DAMAGED;
        }
        sample->type = (int8_t)record.value[AT_TYPE];
        sample->tolerance = view_f32(record.value + AT_TOLERANCE);
        sample->data = record.value + AT_DATA;
        sample->size = record.size - AT_DATA;
        return BLOB_VIEW_OK;
    }
    return BLOB_VIEW_E_ABSENT;
}

blob_view_status blob_view_probe_input(const blob_view *view, uint32_t number, blob_sample *input) {
    return find(view, VIEW_RECORD_PROBE_INPUT, number, input);
}

blob_view_status blob_view_probe_output(const blob_view *view, uint32_t number,
                                        blob_sample *expected) {
    return find(view, VIEW_RECORD_PROBE_OUTPUT, number, expected);
}

/* 0 for a type that cannot be compared. */
static uint32_t element_size(int type) {
    switch (type) {
    case BLOB_INT8:
    case BLOB_UINT8:
    case BLOB_BOOL: return 1;
    case BLOB_INT16: return 2;
    case BLOB_INT32:
    case BLOB_FLOAT32: return 4;
    case BLOB_INT64: return 8;
    default: return 0;
    }
}

/* An integer, shifted so that the lowest value of its type is 0. */
static uint64_t rank_of(int type, const volatile uint8_t *bytes) {
    uint32_t i = element_size(type) - 1;
    uint64_t value = bytes[i] ^ (type == BLOB_UINT8 ? 0u : 0x80u);
    while (i--) {
        value = value << 8 | bytes[i];
    }
    return value;
}

static float magnitude(float value) { return value < 0 ? -value : value; }

static int is_near(const blob_sample *sample, const uint8_t *expected, const uint8_t *actual) {
    uint64_t a, b, distance;
    if (sample->type == BLOB_FLOAT32) {
        float wanted = view_f32(expected), scale = magnitude(wanted) > 1 ? magnitude(wanted) : 1;
        /* NaN is told by its bits, since -ffast-math drops what comparisons say of it. */
        return (view_u32(actual) & 0x7F800000u) != 0x7F800000u &&
               magnitude(view_f32(actual) - wanted) <= sample->tolerance * scale;
    }
    a = rank_of(sample->type, expected);
    b = rank_of(sample->type, actual);
    distance = a > b ? a - b : b - a;
    return distance <= UINT32_MAX && (float)(uint32_t)distance <= sample->tolerance;
}

int blob_view_probe_matches(const blob_view *view, uint32_t number, const void *output,
                            uint32_t size) {
    blob_sample expected;
    uint32_t at, step;
    if (blob_view_probe_output(view, number, &expected) != BLOB_VIEW_OK || size != expected.size) {
        return 0;
    }
    step = element_size(expected.type);
    if (!step || size % step) {
        return 0;
    }
    for (at = 0; at < size; at += step) {
        if (!is_near(&expected, (const uint8_t *)expected.data + at,
                     (const uint8_t *)output + at)) {
            return 0;
        }
    }
    return 1;
}
