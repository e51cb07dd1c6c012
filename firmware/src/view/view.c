/* Opens a blob, and walks its records. */
#include "view_private.h"

#define HEADER_START 8u
#define HEADER_SIZE 32u
#define GRAPH_HASH_OFFSET 40u
#define KNOWN_FLAGS 3u
#define FORM_GRAPH 3u
#define FIRST_OPTIONAL_RECORD 128u

enum {
    AT_VERSION = 4,
    AT_FORM = 5,
    AT_FLAGS = 6,
    AT_PADDING = 7,
    AT_TABLE = 8,
    AT_COUNT = 12,
    AT_TABLE_SIZE = 16,
    AT_WEIGHTS_SIZE = 20,
    AT_RECORDS_SIZE = 24,
    AT_ARCHIVE_SIZE = 28
};

static int is_word(const uint8_t *bytes, const char *word) {
    return view_u32(bytes) == view_u32((const uint8_t *)word);
}

/* Fills in the sections, and says whether all of them lie in the first `room` bytes. */
static int locate_sections(blob_view *view, const uint8_t *header, uint32_t room) {
    uint32_t position = view->table = view_u32(header + AT_TABLE);
    int fits = view_skip(&position, view_u32(header + AT_TABLE_SIZE), 1, room);
    view->weights = position;
    fits &= view_skip(&position, view_u32(header + AT_WEIGHTS_SIZE), 1, room);
    view->records = position;
    fits &= view_skip(&position, view_u32(header + AT_RECORDS_SIZE), 1, room);
    view->records_end = position;
    fits &= view_skip(&position, view_u32(header + AT_ARCHIVE_SIZE), 1, room);
    view->size = view->payload_size = position;
    view->tensor_count = view_u32(header + AT_COUNT);
    return fits && header[AT_PADDING] <= view->table &&
           view->tensor_count <= (view->weights - view->table) / VIEW_ENTRY_SIZE;
}

static int is_newer(const uint8_t *header) {
    return header[AT_VERSION] != BLOB_VIEW_FORMAT || header[AT_FORM] > FORM_GRAPH ||
           (header[AT_FLAGS] & ~KNOWN_FLAGS);
}

static blob_view_status open_raw(blob_view *view, uint32_t size) {
    const uint8_t *trailer = view->base + size - HEADER_SIZE;
    if (!is_word(trailer, "BLOB") || trailer[AT_FORM] != BLOB_FORM_RAW ||
        !locate_sections(view, trailer, size - HEADER_SIZE) || view->size != size - HEADER_SIZE) {
        return BLOB_VIEW_E_FOREIGN;
    }
    view->form = BLOB_FORM_RAW;
    view->size = size;
    view->payload_size = view->table - trailer[AT_PADDING];
    if (is_newer(trailer)) {
        return BLOB_VIEW_E_NEWER;
    }
    return view->tensor_count ? BLOB_VIEW_E_DAMAGED : BLOB_VIEW_OK;
}

static blob_view_status open_with_header(blob_view *view, uint32_t size) {
    const uint8_t *header = view->base + HEADER_START, *identifier = view->base + 4;
    int is_split = is_word(identifier, "BLBW");
    uint32_t lowest = is_split ? BLOB_VIEW_WOF_OFFSET + 8 : HEADER_START + HEADER_SIZE;
    if (!is_word(header, "BLOB") ||
        !(is_split || is_word(identifier, "TFL3") || is_word(identifier, "CIR0"))) {
        return BLOB_VIEW_E_FOREIGN;
    }
    if (is_newer(header)) {
        return BLOB_VIEW_E_NEWER;
    }
    if (header[AT_FORM] == FORM_GRAPH) {
        return BLOB_VIEW_E_FOREIGN;
    }
    view->form = is_split ? BLOB_FORM_WEIGHTS_ONLY : BLOB_FORM_WHOLE;
    if (header[AT_FORM] != view->form || size < lowest || !locate_sections(view, header, size) ||
        view->table < lowest) {
        return BLOB_VIEW_E_DAMAGED;
    }
    return BLOB_VIEW_OK;
}

static int is_known_record(uint32_t type) {
    return (type >= BLOB_VALUE_TEXT && type <= BLOB_VALUE_FILE) ||
           (type > VIEW_RECORD_LIST && type <= VIEW_RECORD_LIST + BLOB_VALUE_FLOAT) ||
           (type >= VIEW_RECORD_TENSOR - 1 && type <= VIEW_RECORD_PROBE_OUTPUT) ||
           type >= FIRST_OPTIONAL_RECORD;
}

static blob_view_status check_records(const blob_view *view) {
    uint32_t position = view->records;
    view_record record;
    while (blob_view_next_record(view, &position, &record)) {
        if (!is_known_record(record.type)) {
            return BLOB_VIEW_E_NEWER;
        }
    }
    return position == view->records_end ? BLOB_VIEW_OK : BLOB_VIEW_E_DAMAGED;
}

blob_view_status blob_view_open(blob_view *view, const void *base, uint32_t size) {
    blob_view_status status = BLOB_VIEW_E_FOREIGN;
    view->base = (const uint8_t *)base;
    if (base && size >= HEADER_SIZE) {
        status = open_raw(view, size);
        if (status == BLOB_VIEW_E_FOREIGN) {
            status = open_with_header(view, size);
        }
    }
    if (status == BLOB_VIEW_OK) {
        status = check_records(view);
    }
    if (status != BLOB_VIEW_OK) {
        memset(view, 0, sizeof *view);
        view->form = BLOB_FORM_RAW;
    }
    return status;
}

/* A name or a value, with the one to eight zeros that follow it. */
static const uint8_t *take_padded(const blob_view *view, uint32_t *position, uint32_t size) {
    const uint8_t *bytes = view->base + *position;
    return view_skip(position, size / 8 + 1, 8, view->records_end) && !bytes[size] ? bytes : NULL;
}

int blob_view_next_record(const blob_view *view, uint32_t *position, view_record *record) {
    uint32_t next = *position, word;
    if (!view_skip(&next, 8, 1, view->records_end)) {
        return 0;
    }
    word = view_u32(view->base + *position);
    record->type = word & 0xFF;
    record->size = view_u32(view->base + *position + 4);
    record->name = (const char *)take_padded(view, &next, word >> 8);
    record->value = take_padded(view, &next, record->size);
    if (!record->name || !record->value) {
        return 0;
    }
    *position = next;
    return 1;
}

const uint8_t *blob_view_graph_hash(const blob_view *view) {
    return view->form == BLOB_FORM_WEIGHTS_ONLY ? view->base + GRAPH_HASH_OFFSET : NULL;
}

const void *blob_view_wof(const blob_view *view) {
    uint32_t position = BLOB_VIEW_WOF_OFFSET + 8, count;
    if (view->form != BLOB_FORM_WEIGHTS_ONLY) {
        return NULL;
    }
    count = view_u32(view->base + position - 4);
    return count && view_skip(&position, count, 4, view->table) ? view->base + BLOB_VIEW_WOF_OFFSET
                                                                : NULL;
}
