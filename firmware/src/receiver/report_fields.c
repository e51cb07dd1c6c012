/* The device's report about itself: fields of a tag, a 16-bit size and a value. */
#include "../release/release_layout.h"
#include "blob_report.h"
#include "receiver_internal.h"

/* Each of these starts a run of consecutive tags. */
enum {
    DEVICE_TEXTS = 1,
    DEVICE_NUMBERS = 7,
    METRIC_NAME = 8,
    METRIC_VALUE = 9,
    ENCRYPTION_KEY_ID = 10,
    PARTITION_TEXTS = 32,
    PARTITION_HASHES = 37,
    PARTITION_LAYOUT = 43,
    PARTITION_SIZES = 44,
    PARTITION_FLAGS = 45,
    KEY_IDS = 46,
    MODEL_NEEDS = 48,
    MODEL_OPTIONS = 49,
    MODEL_CONTENTS = 50
};

#define TEXT 0x10000u /* as a size, which no field can have: up to the zero byte */
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Runs of blob_report's members go out as they lie, which saves code. This keeps them in place. */
#define HASH_COUNT 6  /* active to dropped */
#define SIZES_SIZE 29 /* active_size to the first byte of reason */
#define FLAGS_SIZE 5  /* source to direct */
#define SPAN(first, last) (offsetof(blob_report, last) - offsetof(blob_report, first))
typedef char report_is_as_sent[offsetof(blob_report, dropped) == 5 * sizeof(void *) &&
                                       SPAN(active_size, reason) == SIZES_SIZE - 1 &&
                                       SPAN(source, direct) == FLAGS_SIZE - 1 && BLOB_KEYS == 2
                                   ? 1
                                   : -1];

static void field_head(const blob_report_writer *out, uint32_t tag, uint32_t size) {
    uint32_t head = tag | size << 8;
    out->write(out->user, &head, 3);
}

static void field(const blob_report_writer *out, uint32_t tag, const void *value, uint32_t size) {
    if (!value) return;
    if (size == TEXT) {
        /* volatile, or the compiler calls a strlen that is larger than this function */
        for (size = 0; ((const volatile char *)value)[size];) size++;
    }
    field_head(out, tag, size);
    out->write(out->user, value, size);
}

static void texts(const blob_report_writer *out, uint32_t tag, const char *const *values,
                  uint32_t count) {
    for (; count; count--) field(out, tag++, *values++, TEXT);
}

/* docs/formats/blob.md: a blob's header as words, and the start of a record without a name. */
enum { MAGIC, TABLE_AT = 2, TABLE_SIZE = 4, WEIGHTS_SIZE, RECORDS_SIZE, HEADER_WORDS = 8 };
enum { TYPE_AND_NAME_SIZE, VALUE_SIZE, VALUE = 4, SMALLEST_RECORD = 24 };
enum { RECORD_OPTIONS = 32, RECORD_PROBE = 34 };

NOT_INLINED static int is_header(const blob_source_memory *model, uint32_t at, uint32_t *words) {
    return !blob_source_read(model, at, (uint8_t *)words, 4 * HEADER_WORDS) &&
           words[MAGIC] == 0x424F4C42u; /* "BLOB" */
}

/* Says which kinds of record the blob has, but none of their names or values: those are part of
 * the model, which a host may not be allowed to read. */
static void report_contents(const blob_report_writer *out, const blob_source_memory *model) {
    uint32_t words[HEADER_WORDS], contents = 0;
    if (is_header(model, model->size - sizeof words, words) || is_header(model, 8, words)) {
        uint32_t at = words[TABLE_AT] + words[TABLE_SIZE] + words[WEIGHTS_SIZE];
        uint32_t end = at + words[RECORDS_SIZE];
        while (at < end) {
            uint32_t type;
            if (blob_source_read(model, at, (uint8_t *)words, SMALLEST_RECORD)) return;
            if (words[VALUE_SIZE] > model->size) return;
            type = (uint8_t)words[TYPE_AND_NAME_SIZE];
            if (type < RECORD_OPTIONS) contents |= 1u << type;
            if (type == RECORD_OPTIONS) field(out, MODEL_OPTIONS, &words[VALUE], 8);
            if (type == RECORD_PROBE) contents |= 1;
            at += SMALLEST_RECORD + (words[TYPE_AND_NAME_SIZE] >> 8 & ~7u) +
                  (words[VALUE_SIZE] & ~7u);
        }
    }
    field(out, MODEL_CONTENTS, &contents, sizeof contents);
}

/* Copies the needs from the stored release one byte at a time, since a whole one would take a third
 * of the stack. After a failed read they are garbage, which a host passes over. */
static void report_needs(const blob_report_writer *out, const blob_source_memory *model) {
    uint8_t bytes[AT_NAMES];
    uint32_t at, end;
    if (!model->area || blob_area_read(model->area, model->size, bytes, sizeof bytes)) return;
    at = (uint32_t)AT_NAMES + bytes[AT_PRODUCT_SIZE] + bytes[AT_PARTITION_SIZE];
    end = release_u16(bytes + AT_SIZE) - (uint32_t)bytes[AT_ALGORITHM] * BLOB_SIGNATURE_SIZE;
    if (end - at > BLOB_RELEASE_MAX) return;
    field_head(out, MODEL_NEEDS, end - at);
    for (; at < end; at++) {
        if (blob_area_read(model->area, model->size + at, bytes, 1)) bytes[0] = UINT8_MAX;
        out->write(out->user, bytes, 1);
    }
}

static uint32_t address_of(const blob_area *area) {
    return area->size ? area->flash->address + area->offset : 0;
}

static void report_partition(const blob_report_writer *out, const blob_partition *partition,
                             const blob_report *state) {
    const blob_expects *expects = &partition->expects;
    const blob_area *slots = partition->slots;
    const blob_key_report *keys = state->keys;
    const char *const names[] = {partition->name, expects->interface_id, expects->io,
                                 expects->graph, expects->quantization};
    const uint32_t layout[] = {address_of(&slots[0]),
                               address_of(&slots[1]),
                               slots[1].size,
                               slots->flash->sector_size,
                               slots->flash->write_size,
                               expects->arena,
                               partition->local.size,
                               keys[0].floor,
                               keys[1].floor,
                               keys[0].retired | (uint32_t)keys[1].retired << 1};
    uint32_t i;
    texts(out, PARTITION_TEXTS, names, COUNT(names));
    for (i = 0; i < HASH_COUNT; i++) {
        const uint8_t *hash;
        memcpy(&hash, (const char *)state + i * sizeof hash, sizeof hash);
        field(out, PARTITION_HASHES + i, hash, BLOB_HASH_SIZE);
    }
    field(out, PARTITION_LAYOUT, layout, sizeof layout);
    field(out, PARTITION_SIZES, &state->active_size, SIZES_SIZE);
    field(out, PARTITION_FLAGS, &state->source, FLAGS_SIZE);
    field(out, KEY_IDS, keys[0].id, BLOB_KEY_ID_SIZE);
    field(out, KEY_IDS + 1, keys[1].id, BLOB_KEY_ID_SIZE);
}

void blob_write_report(const blob_receiver *r, const blob_report_writer *out) {
    const blob_config *config = r->config;
    const blob_runtime *runtime = &config->runtime;
    const char *const names[] = {config->product, out->device_id,     runtime->name,
                                 runtime->format, runtime->operators, runtime->accelerator};
    const uint32_t numbers[] = {config->allow,       runtime->arena,   BLOB_RELEASE_VERSION,
                                BLOB_UPDATE_VERSION, BLOB_PATCH_CODEC, BLOB_PATCH_MEMORY};
    uint32_t i;
    texts(out, DEVICE_TEXTS, names, COUNT(names));
    field(out, DEVICE_NUMBERS, numbers, sizeof numbers);
    if (decryption_of(r)) field(out, ENCRYPTION_KEY_ID, decryption_of(r)->key_id, BLOB_KEY_ID_SIZE);
    for (i = 0; i < out->metric_count; i++) {
        const blob_metric *metric = &out->metrics[i];
        if (!metric->name) continue;
        field(out, METRIC_NAME, metric->name, TEXT);
        field(out, METRIC_VALUE, &metric->value, sizeof(float));
    }
    for (i = 0; i < config->partition_count; i++) {
        /* The hash is the first field of its source. */
        const blob_source_memory *model;
        blob_report state;
        blob_describe(r, i, &state);
        report_partition(out, &config->partitions[i], &state);
        model = (const blob_source_memory *)(const void *)state.active;
        if (!model) continue;
        report_needs(out, model);
        report_contents(out, model);
    }
}
