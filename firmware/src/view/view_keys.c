/* The application's keys and attached files. */
#include "view_private.h"

#define NUMBER_SIZE 8u

static int is_number(blob_value_type type) {
    return type == BLOB_VALUE_INT || type == BLOB_VALUE_FLOAT || type == BLOB_VALUE_BOOL;
}

static void read_value(const view_record *record, blob_value *value) {
    uint32_t i;
    value->type = (blob_value_type)(record->type % VIEW_RECORD_LIST);
    value->data = record->value;
    value->size = record->size;
    if (is_number(value->type)) {
        value->count = value->size / NUMBER_SIZE;
    } else if (record->type < VIEW_RECORD_LIST) {
        value->count = 1;
    } else {
        for (i = 0; i < value->size; i++) {
            value->count += !value->data[i];
        }
    }
}

blob_view_status blob_view_key(const blob_view *view, const char *name, blob_value *value) {
    uint32_t position = view->records;
    view_record record;
    memset(value, 0, sizeof *value);
    while (blob_view_next_record(view, &position, &record)) {
        if (record.type < 2 * VIEW_RECORD_LIST && !strcmp(record.name, name)) {
            read_value(&record, value);
            return BLOB_VIEW_OK;
        }
    }
    return BLOB_VIEW_E_ABSENT;
}

int64_t blob_value_int(const blob_value *value, uint32_t item, int64_t fallback) {
    if (item >= value->count || (value->type != BLOB_VALUE_INT && value->type != BLOB_VALUE_BOOL)) {
        return fallback;
    }
    return (int64_t)view_u64(value->data + NUMBER_SIZE * item);
}

float blob_value_float(const blob_value *value, uint32_t item, float fallback) {
    uint64_t bits;
    double number;
    if (item >= value->count ||
        (value->type != BLOB_VALUE_FLOAT && value->type != BLOB_VALUE_INT)) {
        return fallback;
    }
    bits = view_u64(value->data + NUMBER_SIZE * item);
    memcpy(&number, &bits, sizeof number);
    return value->type == BLOB_VALUE_INT ? (float)(int64_t)bits : (float)number;
}

const char *blob_value_text(const blob_value *value, uint32_t item, const char *fallback) {
    const char *text = (const char *)value->data;
    if (item >= value->count || is_number(value->type)) {
        return fallback;
    }
    while (item--) {
        text += strlen(text) + 1;
    }
    return text;
}
