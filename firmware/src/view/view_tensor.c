/* Tensors: the table, and the records that describe them in a weights-only blob. */
#include "view_private.h"

enum { ENTRY_OFFSET = 0, ENTRY_INDEX = 4, ENTRY_SUBGRAPH = 8, ENTRY_FLAGS = 11 };
enum {
    AT_INDEX = 0,
    AT_SUBGRAPH = 4,
    AT_TYPE = 6,
    AT_RANK = 7,
    AT_AXIS = 8,
    AT_SCALE_COUNT = 12,
    AT_ZERO_POINT_COUNT = 16,
    AT_SHAPE = 20
};

static blob_view_status read_description(const view_record *record, blob_tensor *tensor) {
    const uint8_t *bytes = record->value;
    uint32_t position = AT_SHAPE;
    int fits;
    tensor->name = record->name;
    tensor->type = (int8_t)bytes[AT_TYPE];
    tensor->rank = bytes[AT_RANK];
    tensor->axis = (int32_t)view_u32(bytes + AT_AXIS);
    tensor->scale_count = view_u32(bytes + AT_SCALE_COUNT);
    tensor->zero_point_count = view_u32(bytes + AT_ZERO_POINT_COUNT);
    tensor->shape = bytes + position;
    fits = view_skip(&position, tensor->rank, 4, record->size);
    tensor->scales = bytes + position;
    fits &= view_skip(&position, tensor->scale_count, 4, record->size);
    tensor->zero_points = bytes + position;
    fits &= view_skip(&position, tensor->zero_point_count, 8, record->size);
    tensor->layout = (const char *)bytes + position;
    return fits ? BLOB_VIEW_OK : BLOB_VIEW_E_DAMAGED;
}

static blob_view_status describe(const blob_view *view, blob_tensor *tensor) {
    uint32_t position = view->records;
    view_record record;
    if (view->form == BLOB_FORM_WHOLE) {
        return blob_view_graph_tensor(view, tensor);
    }
    while (blob_view_next_record(view, &position, &record)) {
        if (record.type == VIEW_RECORD_TENSOR && record.size >= AT_SHAPE &&
            view_u32(record.value + AT_INDEX) == tensor->index &&
            view_u16(record.value + AT_SUBGRAPH) == tensor->subgraph) {
            return read_description(&record, tensor);
        }
    }
    return BLOB_VIEW_E_ABSENT;
}

static blob_view_status locate(const blob_view *view, const uint8_t *entry, blob_tensor *tensor) {
    uint32_t position = view->weights;
    if (!view_skip(&position, view_u32(entry + ENTRY_OFFSET), 1, view->records)) {
        return BLOB_VIEW_E_DAMAGED;
    }
    tensor->data = view->base + position;
    tensor->size = view_u32(view->base + position - 4);
    tensor->trainable = entry[ENTRY_FLAGS] & 1;
    return view_skip(&position, tensor->size, 1, view->records) ? BLOB_VIEW_OK
                                                                : BLOB_VIEW_E_DAMAGED;
}

static blob_view_status cleared(blob_tensor *tensor, blob_view_status status) {
    memset(tensor, 0, sizeof *tensor);
    tensor->name = tensor->layout = "";
    return status;
}

/* `entry` is NULL for an activation. */
static blob_view_status read_tensor(const blob_view *view, uint32_t subgraph, uint32_t index,
                                    const uint8_t *entry, blob_tensor *tensor) {
    blob_view_status status;
    cleared(tensor, BLOB_VIEW_OK);
    tensor->subgraph = subgraph;
    tensor->index = index;
    status = describe(view, tensor);
    if (entry) {
        status = status == BLOB_VIEW_OK ? locate(view, entry, tensor) : BLOB_VIEW_E_DAMAGED;
    }
    return status == BLOB_VIEW_OK ? status : cleared(tensor, status);
}

static const uint8_t *entry_at(const blob_view *view, uint32_t number) {
    return number < view->tensor_count ? view->base + view->table + number * VIEW_ENTRY_SIZE : NULL;
}

blob_view_status blob_view_tensor(const blob_view *view, uint32_t number, blob_tensor *tensor) {
    const uint8_t *entry = entry_at(view, number);
    if (!entry) {
        return cleared(tensor, BLOB_VIEW_E_ABSENT);
    }
    return read_tensor(view, view_u16(entry + ENTRY_SUBGRAPH), view_u32(entry + ENTRY_INDEX), entry,
                       tensor);
}

blob_view_status blob_view_model_tensor(const blob_view *view, uint32_t subgraph, uint32_t index,
                                        blob_tensor *tensor) {
    uint32_t number = 0;
    const uint8_t *entry;
    do {
        entry = entry_at(view, number++);
    } while (entry && (view_u32(entry + ENTRY_INDEX) != index ||
                       view_u16(entry + ENTRY_SUBGRAPH) != subgraph));
    return read_tensor(view, subgraph, index, entry, tensor);
}

int32_t blob_tensor_dim(const blob_tensor *tensor, uint32_t dimension) {
    return dimension < tensor->rank ? (int32_t)view_u32(tensor->shape + 4 * dimension) : 1;
}

float blob_tensor_scale(const blob_tensor *tensor, uint32_t channel) {
    uint32_t at = channel < tensor->scale_count ? channel : 0;
    return tensor->scale_count ? view_f32(tensor->scales + 4 * at) : 1.0f;
}

int32_t blob_tensor_zero_point(const blob_tensor *tensor, uint32_t channel) {
    uint32_t at = channel < tensor->zero_point_count ? channel : 0;
    return tensor->zero_point_count ? (int32_t)view_u32(tensor->zero_points + 8 * at) : 0;
}
