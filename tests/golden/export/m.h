/* Written by `blobtool export`. It holds no offsets, weights or scales, so it also fits later
 * versions of the model. Call m_check once for each new blob, before anything else here.
 * Needs a little-endian processor and nothing but the C library. */
#ifndef M_BLOB_TENSORS_H
#define M_BLOB_TENSORS_H

#include <stdint.h>
#include <string.h>

typedef enum {
    M_OK = 0,
    M_E_NO_BLOB = 1,   /* erased flash, something else, or a newer format */
    M_E_SIZE = 2,      /* the blob is larger than the room */
    M_E_GRAPH = 3,     /* a weights-only blob for another graph */
    M_E_TENSORS = 4,   /* other tensors, types, shapes, layouts or kinds of quantization */
    M_E_ALIGNMENT = 5  /* the base address leaves a tensor unaligned */
} m_status;

typedef struct {
    uint32_t index;     /* in its subgraph */
    uint16_t subgraph;
    int8_t type;        /* the schema's TensorType */
    uint8_t unit;       /* the alignment that its type needs */
    uint32_t size;      /* in bytes; 0 for an activation */
    uint32_t channels;  /* how many scales it has */
    const char *layout; /* a oneDNN tag if it was reordered, else empty */
    uint32_t rank;
    int32_t shape[2]; /* as in the model */
} m_info;

typedef struct {
    const float *scales;
    const int32_t *zero_points; /* channel c's is at [2 * c]; NULL: all are 0 */
    uint32_t channels;
} m_grid;

/* For the receiver's blob_expects, so that it refuses an update that would not fit. */
#define M_EXPECTS_IO "bff3cba862288bf0"
#define M_EXPECTS_GRAPH NULL
#define M_EXPECTS_QUANTIZATION NULL

/* Ids: the constants, then the quantized activations. */
#define M_CONSTANTS 6
#define M_COUNT 11
#define M_ID_DENSE1_WEIGHTS 0 /* int8 [64, 64] dense1/weights */
#define M_ID_DENSE1_BIAS 1 /* int32 [64] dense1/bias */
#define M_ID_DENSE2_WEIGHTS 2 /* int8 [32, 64] dense2/weights */
#define M_ID_DENSE2_BIAS 3 /* int32 [32] dense2/bias */
#define M_ID_DENSE3_WEIGHTS 4 /* int8 [10, 32] dense3/weights */
#define M_ID_DENSE3_BIAS 5 /* int32 [10] dense3/bias */
#define M_ID_ACTIVATION_0 6 /* int8 [1, 64] input */
#define M_ID_ACTIVATION_3 7 /* int8 [1, 64] dense1 */
#define M_ID_ACTIVATION_6 8 /* int8 [1, 32] dense2 */
#define M_ID_ACTIVATION_9 9 /* int8 [1, 10] dense3 */
#define M_ID_ACTIVATION_10 10 /* int8 [1, 10] probabilities */

static const m_info m_tensors[M_COUNT] = {
    {1, 0, 9, 1, 4096, 1, "", 2, {64, 64}},
    {2, 0, 2, 4, 256, 1, "", 1, {64}},
    {4, 0, 9, 1, 2048, 1, "", 2, {32, 64}},
    {5, 0, 2, 4, 128, 1, "", 1, {32}},
    {7, 0, 9, 1, 320, 1, "", 2, {10, 32}},
    {8, 0, 2, 4, 40, 1, "", 1, {10}},
    {0, 0, 9, 1, 0, 1, "", 2, {1, 64}},
    {3, 0, 9, 1, 0, 1, "", 2, {1, 64}},
    {6, 0, 9, 1, 0, 1, "", 2, {1, 32}},
    {9, 0, 9, 1, 0, 1, "", 2, {1, 10}},
    {10, 0, 9, 1, 0, 1, "", 2, {1, 10}},
};

/* Names that end in an underscore are private. Every read stays within `size`. */

typedef struct {
    const uint8_t *bytes;
    uint32_t size, table, weights, records;
} m_blob_;

typedef struct {
    uint32_t rank, shape, channels, scales, zero_count, zero_points, layout;
} m_found_;

static inline int m_holds_(const m_blob_ *blob, uint32_t at, uint64_t size) {
    return at <= blob->size && size <= blob->size - at;
}

static inline uint32_t m_read_(const m_blob_ *blob, uint32_t at, uint32_t size) {
    uint32_t value = 0;
    if (!m_holds_(blob, at, size)) return 0;
    while (size--) value = value << 8 | blob->bytes[at + size];
    return value;
}

static inline m_blob_ m_open_(const void *base) {
    m_blob_ blob = {(const uint8_t *)base, 40, 0, 0, 0};
    blob.table = m_read_(&blob, 16, 4);
    blob.weights = blob.table + m_read_(&blob, 24, 4);
    blob.records = blob.weights + m_read_(&blob, 28, 4);
    blob.size = blob.records + m_read_(&blob, 32, 4);
    return blob;
}

/* Where a flatbuffer table's field points, or 0. */
static inline uint32_t m_follow_(const m_blob_ *blob, uint32_t table, uint32_t slot) {
    uint32_t vtable = table - m_read_(blob, table, 4), field;
    if (!table || 4 + 2 * slot >= m_read_(blob, vtable, 2)) return 0;
    field = m_read_(blob, vtable + 4 + 2 * slot, 2);
    return field ? table + field + m_read_(blob, table + field, 4) : 0;
}

static inline uint32_t m_length_(const m_blob_ *blob, uint32_t vector) {
    return vector ? m_read_(blob, vector, 4) : 0;
}

static inline uint32_t m_element_(const m_blob_ *blob, uint32_t vector, uint32_t index) {
    uint32_t at = vector + 4 + 4 * index;
    return index < m_length_(blob, vector) ? at + m_read_(blob, at, 4) : 0;
}

static inline int m_in_graph_(const m_blob_ *blob, const m_info *info, m_found_ *found) {
    uint32_t graphs = m_follow_(blob, m_read_(blob, 0, 4), 2);
    uint32_t tensors = m_follow_(blob, m_element_(blob, graphs, info->subgraph), 0);
    uint32_t tensor = m_element_(blob, tensors, info->index);
    uint32_t shape = m_follow_(blob, tensor, 0), grid = m_follow_(blob, tensor, 4);
    uint32_t scales = m_follow_(blob, grid, 2), zero_points = m_follow_(blob, grid, 3);
    found->rank = m_length_(blob, shape);
    found->shape = shape + 4;
    found->channels = m_length_(blob, scales);
    found->scales = scales + 4;
    found->zero_count = found->channels ? m_length_(blob, zero_points) : 0;
    found->zero_points = zero_points + 4;
    return tensor != 0;
}

static inline int m_in_records_(const m_blob_ *blob, const m_info *info, m_found_ *found) {
    uint32_t at = blob->records;
    while (m_holds_(blob, at, 8)) {
        uint32_t value = at + 8 + (m_read_(blob, at + 1, 3) | 7) + 1;
        uint32_t size = m_read_(blob, at + 4, 4) | 7;
        if (value < at || !m_holds_(blob, value, (uint64_t)size + 1)) break;
        if (blob->bytes[at] == 33 && m_read_(blob, value, 4) == info->index &&
            m_read_(blob, value + 4, 2) == info->subgraph) {
            found->rank = m_read_(blob, value + 7, 1);
            found->channels = m_read_(blob, value + 12, 4);
            found->zero_count = m_read_(blob, value + 16, 4);
            found->shape = value + 20;
            found->scales = found->shape + 4 * found->rank;
            found->zero_points = found->scales + 4 * found->channels;
            found->layout = found->zero_points + 8 * found->zero_count;
            return 1;
        }
        at = value + size + 1;
    }
    return 0;
}

static inline int m_find_(const m_blob_ *blob, uint32_t id, m_found_ *found) {
    memset(found, 0, sizeof *found);
    if (blob->bytes[13] == 0) return m_in_graph_(blob, &m_tensors[id], found);
    return m_in_records_(blob, &m_tensors[id], found);
}

static inline uint32_t m_offset_(const m_blob_ *blob, uint32_t id) {
    return blob->weights + m_read_(blob, blob->table + 12 * id, 4);
}

static inline int m_entry_fits_(const m_blob_ *blob, uint32_t id) {
    const m_info *info = &m_tensors[id];
    uint32_t entry = blob->table + 12 * id, at = m_offset_(blob, id);
    return m_read_(blob, entry + 4, 4) == info->index &&
           m_read_(blob, entry + 8, 2) == info->subgraph &&
           m_read_(blob, entry + 10, 1) == (uint8_t)info->type &&
           m_read_(blob, at - 4, 4) == info->size && m_holds_(blob, at, info->size);
}

static inline int m_description_fits_(const m_blob_ *blob, uint32_t id) {
    const m_info *info = &m_tensors[id];
    uint32_t letters = (uint32_t)strlen(info->layout) + 1;
    m_found_ found;
    if (!m_find_(blob, id, &found) || found.rank != info->rank ||
        found.channels != info->channels || (found.zero_count && found.zero_count < found.channels) ||
        (found.channels && (found.scales % 4 || found.zero_points % 4)) ||
        !m_holds_(blob, found.shape, 4 * info->rank) ||
        !m_holds_(blob, found.scales, (uint64_t)4 * found.channels) ||
        !m_holds_(blob, found.zero_points, (uint64_t)8 * found.zero_count) ||
        memcmp(blob->bytes + found.shape, info->shape, 4 * info->rank) != 0)
        return 0;
    if (blob->bytes[13] == 0) return letters == 1 || !0;
    return m_holds_(blob, found.layout, letters) &&
           memcmp(blob->bytes + found.layout, info->layout, letters) == 0;
}

/* Whether the blob at `base` fits this header. Reads no more than `room` bytes. */
static inline m_status m_check(const void *base, uint32_t room) {
    static const uint8_t graph[32] = {
        0x2a, 0x7b, 0x3d, 0xfa, 0x6c, 0x7d, 0xfb, 0x0e,
        0xff, 0x3c, 0xeb, 0xa6, 0xd9, 0xaf, 0x1f, 0x5d,
        0x75, 0x5c, 0xf2, 0x60, 0x2a, 0x69, 0x44, 0x49,
        0xeb, 0xdc, 0x08, 0x96, 0xe6, 0xc2, 0x69, 0xde
    };
    const uint8_t *bytes = (const uint8_t *)base;
    m_blob_ blob;
    uint32_t id;
    if (room < 72 || memcmp(bytes + 8, "BLOB\1", 5) != 0 || bytes[13] > 1) return M_E_NO_BLOB;
    blob = m_open_(base);
    if (blob.size > room) return M_E_SIZE;
    if (bytes[13] == 1 && memcmp(bytes + 40, graph, sizeof graph) != 0) return M_E_GRAPH;
    if (m_read_(&blob, 20, 4) != M_CONSTANTS) return M_E_TENSORS;
    if ((uintptr_t)base % 4) return M_E_ALIGNMENT;
    for (id = 0; id < M_COUNT; id++) {
        if (!m_description_fits_(&blob, id)) return M_E_TENSORS;
        if (id >= M_CONSTANTS) continue;
        if (!m_entry_fits_(&blob, id)) return M_E_TENSORS;
        if (((uintptr_t)base + m_offset_(&blob, id)) % m_tensors[id].unit)
            return M_E_ALIGNMENT;
    }
    return M_OK;
}

/* A constant's bytes. NULL for any other id. */
static inline const void *m_data(const void *base, uint32_t id) {
    m_blob_ blob = m_open_(base);
    return id < M_CONSTANTS ? blob.bytes + m_offset_(&blob, id) : NULL;
}

/* The scales and zero points in this blob. It searches, so keep the result. */
static inline m_grid m_quantization(const void *base, uint32_t id) {
    m_blob_ blob = m_open_(base);
    m_grid grid = {NULL, NULL, 0};
    m_found_ found;
    if (id < M_COUNT && m_find_(&blob, id, &found) && found.channels) {
        grid.channels = found.channels;
        grid.scales = (const float *)(const void *)(blob.bytes + found.scales);
        if (found.zero_count)
            grid.zero_points = (const int32_t *)(const void *)(blob.bytes + found.zero_points);
    }
    return grid;
}

static inline int32_t m_zero_point(m_grid grid, uint32_t channel) {
    return grid.zero_points ? grid.zero_points[2 * channel] : 0;
}

/* For firmware with scales compiled in: whether the blob's are those of the exported version. */
static inline int m_has_same_scales(const void *base) {
    uint32_t crc = 0xFFFFFFFFu, id, channel, words[2], n, bit;
    for (id = 0; id < M_COUNT; id++) {
        m_grid grid = m_quantization(base, id);
        for (channel = 0; channel < grid.channels; channel++) {
            memcpy(&words[0], &grid.scales[channel], 4);
            words[1] = (uint32_t)m_zero_point(grid, channel);
            for (n = 0; n < 2; n++) {
                crc ^= words[n];
                for (bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
            }
        }
    }
    return ~crc == 0xF07E2935u;
}

static inline const int8_t *m_data_dense1_weights(const void *base) {
    return (const int8_t *)m_data(base, M_ID_DENSE1_WEIGHTS);
}
static inline const int32_t *m_data_dense1_bias(const void *base) {
    return (const int32_t *)m_data(base, M_ID_DENSE1_BIAS);
}
static inline const int8_t *m_data_dense2_weights(const void *base) {
    return (const int8_t *)m_data(base, M_ID_DENSE2_WEIGHTS);
}
static inline const int32_t *m_data_dense2_bias(const void *base) {
    return (const int32_t *)m_data(base, M_ID_DENSE2_BIAS);
}
static inline const int8_t *m_data_dense3_weights(const void *base) {
    return (const int8_t *)m_data(base, M_ID_DENSE3_WEIGHTS);
}
static inline const int32_t *m_data_dense3_bias(const void *base) {
    return (const int32_t *)m_data(base, M_ID_DENSE3_BIAS);
}

#endif
