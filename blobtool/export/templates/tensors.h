/* Written by `blobtool export`. It holds no offsets, weights or scales, so it also fits later
 * versions of the model. Call ${p}_check once for each new blob, before anything else here.
 * Needs a little-endian processor and nothing but the C library. */
#ifndef ${P}_BLOB_TENSORS_H
#define ${P}_BLOB_TENSORS_H

#include <stdint.h>
#include <string.h>

typedef enum {
    ${P}_OK = 0,
    ${P}_E_NO_BLOB = 1,   /* erased flash, something else, or a newer format */
    ${P}_E_SIZE = 2,      /* the blob is larger than the room */
    ${P}_E_GRAPH = 3,     /* a weights-only blob for another graph */
    ${P}_E_TENSORS = 4,   /* other tensors, types, shapes, layouts or kinds of quantization */
    ${P}_E_ALIGNMENT = 5  /* the base address leaves a tensor unaligned */
} ${p}_status;

typedef struct {
    uint32_t index;     /* in its subgraph */
    uint16_t subgraph;
    int8_t type;        /* the schema's TensorType */
    uint8_t unit;       /* the alignment that its type needs */
    uint32_t size;      /* in bytes; 0 for an activation */
    uint32_t channels;  /* how many scales it has */
    const char *layout; /* a oneDNN tag if it was reordered, else empty */
    uint32_t rank;
    int32_t shape[$rank]; /* as in the model */
} ${p}_info;

typedef struct {
    const float *scales;
    const int32_t *zero_points; /* channel c's is at [2 * c]; NULL: all are 0 */
    uint32_t channels;
} ${p}_grid;

/* For the receiver's blob_expects, so that it refuses an update that would not fit. */
$expects

/* Ids: the constants, then the quantized activations. */
#define ${P}_CONSTANTS $constants
#define ${P}_COUNT $count
$ids

static const ${p}_info ${p}_tensors[${P}_COUNT] = {
$infos
};

/* Names that end in an underscore are private. Every read stays within `size`. */

typedef struct {
    const uint8_t *bytes;
    uint32_t size, table, weights, records;
} ${p}_blob_;

typedef struct {
    uint32_t rank, shape, channels, scales, zero_count, zero_points, layout;
} ${p}_found_;

static inline int ${p}_holds_(const ${p}_blob_ *blob, uint32_t at, uint64_t size) {
    return at <= blob->size && size <= blob->size - at;
}

static inline uint32_t ${p}_read_(const ${p}_blob_ *blob, uint32_t at, uint32_t size) {
    uint32_t value = 0;
    if (!${p}_holds_(blob, at, size)) return 0;
    while (size--) value = value << 8 | blob->bytes[at + size];
    return value;
}

static inline ${p}_blob_ ${p}_open_(const void *base) {
    ${p}_blob_ blob = {(const uint8_t *)base, 40, 0, 0, 0};
    blob.table = ${p}_read_(&blob, 16, 4);
    blob.weights = blob.table + ${p}_read_(&blob, 24, 4);
    blob.records = blob.weights + ${p}_read_(&blob, 28, 4);
    blob.size = blob.records + ${p}_read_(&blob, 32, 4);
    return blob;
}

/* Where a flatbuffer table's field points, or 0. */
static inline uint32_t ${p}_follow_(const ${p}_blob_ *blob, uint32_t table, uint32_t slot) {
    uint32_t vtable = table - ${p}_read_(blob, table, 4), field;
    if (!table || 4 + 2 * slot >= ${p}_read_(blob, vtable, 2)) return 0;
    field = ${p}_read_(blob, vtable + 4 + 2 * slot, 2);
    return field ? table + field + ${p}_read_(blob, table + field, 4) : 0;
}

static inline uint32_t ${p}_length_(const ${p}_blob_ *blob, uint32_t vector) {
    return vector ? ${p}_read_(blob, vector, 4) : 0;
}

static inline uint32_t ${p}_element_(const ${p}_blob_ *blob, uint32_t vector, uint32_t index) {
    uint32_t at = vector + 4 + 4 * index;
    return index < ${p}_length_(blob, vector) ? at + ${p}_read_(blob, at, 4) : 0;
}

static inline int ${p}_in_graph_(const ${p}_blob_ *blob, const ${p}_info *info, ${p}_found_ *found) {
    uint32_t graphs = ${p}_follow_(blob, ${p}_read_(blob, 0, 4), 2);
    uint32_t tensors = ${p}_follow_(blob, ${p}_element_(blob, graphs, info->subgraph), 0);
    uint32_t tensor = ${p}_element_(blob, tensors, info->index);
    uint32_t shape = ${p}_follow_(blob, tensor, 0), grid = ${p}_follow_(blob, tensor, 4);
    uint32_t scales = ${p}_follow_(blob, grid, 2), zero_points = ${p}_follow_(blob, grid, 3);
    found->rank = ${p}_length_(blob, shape);
    found->shape = shape + 4;
    found->channels = ${p}_length_(blob, scales);
    found->scales = scales + 4;
    found->zero_count = found->channels ? ${p}_length_(blob, zero_points) : 0;
    found->zero_points = zero_points + 4;
    return tensor != 0;
}

static inline int ${p}_in_records_(const ${p}_blob_ *blob, const ${p}_info *info, ${p}_found_ *found) {
    uint32_t at = blob->records;
    while (${p}_holds_(blob, at, 8)) {
        uint32_t value = at + 8 + (${p}_read_(blob, at + 1, 3) | 7) + 1;
        uint32_t size = ${p}_read_(blob, at + 4, 4) | 7;
        if (value < at || !${p}_holds_(blob, value, (uint64_t)size + 1)) break;
        if (blob->bytes[at] == 33 && ${p}_read_(blob, value, 4) == info->index &&
            ${p}_read_(blob, value + 4, 2) == info->subgraph) {
            found->rank = ${p}_read_(blob, value + 7, 1);
            found->channels = ${p}_read_(blob, value + 12, 4);
            found->zero_count = ${p}_read_(blob, value + 16, 4);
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

static inline int ${p}_find_(const ${p}_blob_ *blob, uint32_t id, ${p}_found_ *found) {
    memset(found, 0, sizeof *found);
    if (blob->bytes[13] == 0) return ${p}_in_graph_(blob, &${p}_tensors[id], found);
    return ${p}_in_records_(blob, &${p}_tensors[id], found);
}

static inline uint32_t ${p}_offset_(const ${p}_blob_ *blob, uint32_t id) {
    return blob->weights + ${p}_read_(blob, blob->table + 12 * id, 4);
}

static inline int ${p}_entry_fits_(const ${p}_blob_ *blob, uint32_t id) {
    const ${p}_info *info = &${p}_tensors[id];
    uint32_t entry = blob->table + 12 * id, at = ${p}_offset_(blob, id);
    return ${p}_read_(blob, entry + 4, 4) == info->index &&
           ${p}_read_(blob, entry + 8, 2) == info->subgraph &&
           ${p}_read_(blob, entry + 10, 1) == (uint8_t)info->type &&
           ${p}_read_(blob, at - 4, 4) == info->size && ${p}_holds_(blob, at, info->size);
}

static inline int ${p}_description_fits_(const ${p}_blob_ *blob, uint32_t id) {
    const ${p}_info *info = &${p}_tensors[id];
    uint32_t letters = (uint32_t)strlen(info->layout) + 1;
    ${p}_found_ found;
    if (!${p}_find_(blob, id, &found) || found.rank != info->rank ||
        found.channels != info->channels || (found.zero_count && found.zero_count < found.channels) ||
        (found.channels && (found.scales % 4 || found.zero_points % 4)) ||
        !${p}_holds_(blob, found.shape, 4 * info->rank) ||
        !${p}_holds_(blob, found.scales, (uint64_t)4 * found.channels) ||
        !${p}_holds_(blob, found.zero_points, (uint64_t)8 * found.zero_count) ||
        memcmp(blob->bytes + found.shape, info->shape, 4 * info->rank) != 0)
        return 0;
    if (blob->bytes[13] == 0) return letters == 1 || !$is_reordered;
    return ${p}_holds_(blob, found.layout, letters) &&
           memcmp(blob->bytes + found.layout, info->layout, letters) == 0;
}

/* Whether the blob at `base` fits this header. Reads no more than `room` bytes. It does not hash
 * the weights: the receiver does. */
static inline ${p}_status ${p}_check(const void *base, uint32_t room) {
    static const uint8_t graph[32] = {
$graph
    };
    const uint8_t *bytes = (const uint8_t *)base;
    ${p}_blob_ blob;
    uint32_t id;
    if (room < 72 || memcmp(bytes + 8, "BLOB\1", 5) != 0 || bytes[13] > 1) return ${P}_E_NO_BLOB;
    blob = ${p}_open_(base);
    if (blob.size > room) return ${P}_E_SIZE;
    if (bytes[13] == 1 && memcmp(bytes + 40, graph, sizeof graph) != 0) return ${P}_E_GRAPH;
    if (${p}_read_(&blob, 20, 4) != ${P}_CONSTANTS) return ${P}_E_TENSORS;
    if ((uintptr_t)base % 4) return ${P}_E_ALIGNMENT;
    for (id = 0; id < ${P}_COUNT; id++) {
        if (!${p}_description_fits_(&blob, id)) return ${P}_E_TENSORS;
        if (id >= ${P}_CONSTANTS) continue;
        if (!${p}_entry_fits_(&blob, id)) return ${P}_E_TENSORS;
        if (((uintptr_t)base + ${p}_offset_(&blob, id)) % ${p}_tensors[id].unit)
            return ${P}_E_ALIGNMENT;
    }
    return ${P}_OK;
}

/* A constant's bytes. NULL for any other id. */
static inline const void *${p}_data(const void *base, uint32_t id) {
    ${p}_blob_ blob = ${p}_open_(base);
    return id < ${P}_CONSTANTS ? blob.bytes + ${p}_offset_(&blob, id) : NULL;
}

/* The scales and zero points in this blob. It searches, so keep the result. */
static inline ${p}_grid ${p}_quantization(const void *base, uint32_t id) {
    ${p}_blob_ blob = ${p}_open_(base);
    ${p}_grid grid = {NULL, NULL, 0};
    ${p}_found_ found;
    if (id < ${P}_COUNT && ${p}_find_(&blob, id, &found) && found.channels) {
        grid.channels = found.channels;
        grid.scales = (const float *)(const void *)(blob.bytes + found.scales);
        if (found.zero_count)
            grid.zero_points = (const int32_t *)(const void *)(blob.bytes + found.zero_points);
    }
    return grid;
}

static inline int32_t ${p}_zero_point(${p}_grid grid, uint32_t channel) {
    return grid.zero_points ? grid.zero_points[2 * channel] : 0;
}

/* For firmware with scales compiled in: whether the blob's are those of the exported version. */
static inline int ${p}_has_same_scales(const void *base) {
    uint32_t crc = 0xFFFFFFFFu, id, channel, words[2], n, bit;
    for (id = 0; id < ${P}_COUNT; id++) {
        ${p}_grid grid = ${p}_quantization(base, id);
        for (channel = 0; channel < grid.channels; channel++) {
            memcpy(&words[0], &grid.scales[channel], 4);
            words[1] = (uint32_t)${p}_zero_point(grid, channel);
            for (n = 0; n < 2; n++) {
                crc ^= words[n];
                for (bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
            }
        }
    }
    return ~crc == ${scales}u;
}

$accessors
$extra
#endif
