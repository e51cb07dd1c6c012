/* The device's report about itself: fields of a tag, a 16-bit size and a value. */
#include <stddef.h>
#include <string.h>

#include "link_private.h"

/* Each of these starts a run of consecutive tags. */
enum {
    DEVICE_TEXTS = 1,
    DEVICE_NUMBERS = 7,
    METRIC_NAME = 8,
    METRIC_VALUE = 9,
    PARTITION_TEXTS = 32,
    PARTITION_HASHES = 37,
    PARTITION_LAYOUT = 43,
    PARTITION_SIZES = 44,
    PARTITION_FLAGS = 45,
    KEY_IDS = 46
};

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Runs of blob_report's members go out as they lie, which saves code. This keeps them in place. */
#define SIZES_SIZE 29 /* active_size to the first byte of reason */
#define FLAGS_SIZE 5  /* source to direct */
#define SPAN(first, last) (offsetof(blob_report, last) - offsetof(blob_report, first))
typedef char report_is_as_sent[offsetof(blob_report, dropped) == 5 * sizeof(void *) &&
                                       SPAN(active_size, reason) == SIZES_SIZE - 1 &&
                                       SPAN(source, direct) == FLAGS_SIZE - 1 && BLOB_KEYS == 2
                                   ? 1
                                   : -1];

static void field(link_writer *out, uint32_t tag, const void *value, uint32_t size) {
    uint32_t head = tag | size << 8;
    if (!value) return;
    blob_link_put(out, &head, 3);
    blob_link_put(out, value, size);
}

/* A size of 0 stands for texts. */
static void fields(link_writer *out, uint32_t tag, const void *const *values, uint32_t count,
                   uint32_t size) {
    for (; count; count--, tag++, values++) {
        uint32_t length = size;
        if (!size && *values) {
            /* volatile, or the compiler calls a strlen that is larger than this function */
            while (((const volatile char *)*values)[length]) length++;
        }
        field(out, tag, *values, length);
    }
}

static uint32_t address_of(const blob_area *area) {
    return area->size ? area->flash->address + area->offset : 0;
}

static void report_partition(link_writer *out, const blob_partition *partition,
                             const blob_report *state) {
    const blob_expects *expects = &partition->expects;
    const blob_area *slots = partition->slots;
    const blob_key_report *keys = state->keys;
    const void *const texts[] = {partition->name, expects->interface_id, expects->io,
                                 expects->graph, expects->quantization};
    const uint32_t layout[] = {address_of(&slots[0]), address_of(&slots[1]), slots[1].size,
                               slots->flash->sector_size, slots->flash->write_size, expects->arena,
                               partition->local.size, keys[0].floor, keys[1].floor,
                               keys[0].retired | (uint32_t)keys[1].retired << 1};
    const void *hashes[6];
    memcpy(hashes, state, sizeof hashes);
    fields(out, PARTITION_TEXTS, texts, COUNT(texts), 0);
    fields(out, PARTITION_HASHES, hashes, COUNT(hashes), BLOB_HASH_SIZE);
    field(out, PARTITION_LAYOUT, layout, sizeof layout);
    field(out, PARTITION_SIZES, &state->active_size, SIZES_SIZE);
    field(out, PARTITION_FLAGS, &state->source, FLAGS_SIZE);
    field(out, KEY_IDS, keys[0].id, BLOB_KEY_ID_SIZE);
    field(out, KEY_IDS + 1, keys[1].id, BLOB_KEY_ID_SIZE);
}

void blob_link_report(link_writer *out) {
    const blob_link_config *link = out->config;
    const blob_config *config = link->receiver->config;
    const blob_runtime *runtime = &config->runtime;
    const void *const texts[] = {config->product, link->device_id, runtime->name,
                                 runtime->format, runtime->operators, runtime->accelerator};
    const uint32_t numbers[] = {config->allow, runtime->arena, BLOB_RELEASE_VERSION,
                                BLOB_UPDATE_VERSION, BLOB_PATCH_CODEC, BLOB_PATCH_MEMORY};
    uint32_t i;
    fields(out, DEVICE_TEXTS, texts, COUNT(texts), 0);
    field(out, DEVICE_NUMBERS, numbers, sizeof numbers);
    for (i = 0; i < link->metric_count; i++) {
        const void *name = link->metrics[i].name;
        if (!name) continue;
        fields(out, METRIC_NAME, &name, 1, 0);
        field(out, METRIC_VALUE, &link->metrics[i].value, sizeof(float));
    }
    for (i = 0; i < config->partition_count; i++) {
        blob_report state;
        blob_describe(link->receiver, i, &state);
        report_partition(out, &config->partitions[i], &state);
    }
}
