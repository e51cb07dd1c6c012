/* Finds a tensor's shape and scales in the flatbuffer of a whole blob.
 *
 * The table does not point at them, since it would then change whenever the graph shifts. Here a
 * position of 0 is something absent, and anything that leaves the graph counts as damage.
 */
#include "view_private.h"

enum { MODEL_SUBGRAPHS = 2, SUBGRAPH_TENSORS = 0 };
enum { TENSOR_SHAPE = 0, TENSOR_TYPE = 1, TENSOR_NAME = 3, TENSOR_QUANTIZATION = 4 };
enum { GRID_SCALE = 2, GRID_ZERO_POINT = 3, GRID_AXIS = 6 };

typedef struct {
    const uint8_t *bytes;
    uint32_t size;
    int damaged;
} graph;

static uint32_t within(graph *g, uint32_t position, uint32_t count, uint32_t element_size) {
    uint32_t end = position;
    if (position && view_skip(&end, count, element_size, g->size)) {
        return position;
    }
    g->damaged = 1;
    return 0;
}

static uint32_t field(graph *g, uint32_t table, uint32_t slot, uint32_t size) {
    uint32_t vtable = table ? within(g, table - view_u32(g->bytes + table), 4, 1) : 0;
    uint32_t at = 4 + 2 * slot, distance;
    if (!vtable || at + 2 > view_u16(g->bytes + vtable) || !within(g, vtable, at + 2, 1)) {
        return 0;
    }
    distance = view_u16(g->bytes + vtable + at);
    return distance ? within(g, table + distance, size, 1) : 0;
}

static uint32_t follow(graph *g, uint32_t offset) {
    return offset ? within(g, offset + view_u32(g->bytes + offset), 4, 1) : 0;
}

static uint32_t vector(graph *g, uint32_t table, uint32_t slot, uint32_t element_size,
                       uint32_t *count) {
    uint32_t start = follow(g, field(g, table, slot, 4));
    uint32_t length = start ? view_u32(g->bytes + start) : 0;
    uint32_t elements = start ? within(g, start + 4, length, element_size) : 0;
    *count = elements ? length : 0;
    return elements;
}

static uint32_t element(graph *g, uint32_t table, uint32_t slot, uint32_t index) {
    uint32_t count, elements = vector(g, table, slot, 4, &count);
    return index < count ? follow(g, elements + 4 * index) : 0;
}

static const char *string(graph *g, uint32_t table, uint32_t slot) {
    uint32_t length, text = vector(g, table, slot, 1, &length);
    int is_ended = text && within(g, text + length, 1, 1) && !g->bytes[text + length];
    return is_ended ? (const char *)g->bytes + text : "";
}

blob_view_status blob_view_graph_tensor(const blob_view *view, blob_tensor *tensor) {
    graph g = {view->base, view->table, 0};
    uint32_t root = within(&g, view_u32(g.bytes), 4, 1);
    uint32_t subgraph = element(&g, root, MODEL_SUBGRAPHS, tensor->subgraph);
    uint32_t table = element(&g, subgraph, SUBGRAPH_TENSORS, tensor->index);
    uint32_t grid = follow(&g, field(&g, table, TENSOR_QUANTIZATION, 4));
    uint32_t type = field(&g, table, TENSOR_TYPE, 1), axis = field(&g, grid, GRID_AXIS, 4);

    tensor->type = type ? (int8_t)g.bytes[type] : BLOB_FLOAT32;
    tensor->name = string(&g, table, TENSOR_NAME);
    tensor->shape = g.bytes + vector(&g, table, TENSOR_SHAPE, 4, &tensor->rank);
    tensor->scales = g.bytes + vector(&g, grid, GRID_SCALE, 4, &tensor->scale_count);
    tensor->zero_points = g.bytes + vector(&g, grid, GRID_ZERO_POINT, 8, &tensor->zero_point_count);
    tensor->axis = axis ? (int32_t)view_u32(g.bytes + axis) : 0;
    if (g.damaged) {
        return BLOB_VIEW_E_DAMAGED;
    }
    return table ? BLOB_VIEW_OK : BLOB_VIEW_E_ABSENT;
}
