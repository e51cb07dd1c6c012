/* The bodies of requests. None is kept in RAM: a body is written afresh for each piece of it that
 * is asked for, and all but that piece is thrown away. Its CRC is fixed beforehand, so if the
 * device changes between two pieces, the service refuses the mixture and the client asks again. */
#include "blob_report.h"
#include "fleet_private.h"

enum {
    FIELD_SECRET = 1,
    FIELD_NAME = 2,
    FIELD_ACTIVE = 3,
    FIELD_REPORT = 4,
    FIELD_ATTRIBUTES = 5,
    FIELD_PROGRESS = 6,
    FIELD_METRIC = 7,
    FIELD_TRAINED = 8
};

/* Counts and sums all that is written, and keeps `size` bytes from `from` on. */
typedef struct {
    uint32_t at, crc;
    uint32_t from, size;
    uint8_t *to;
} body_writer;

static void put(void *user, const void *bytes, uint32_t size) {
    body_writer *out = (body_writer *)user;
    const uint8_t *byte = (const uint8_t *)bytes;
    if (!out->to) out->crc = blob_crc32(out->crc, bytes, size);
    for (; size--; byte++, out->at++) {
        if (out->at - out->from < out->size) out->to[out->at - out->from] = *byte;
    }
}

/* A field of `size` bytes, of which `more` follow later. */
static void field(body_writer *out, uint32_t tag, const void *value, uint32_t size, uint32_t more) {
    uint32_t head = tag | (size + more) << 8;
    put(out, &head, 3);
    put(out, value, size);
}

static uint32_t length_of(const char *text) {
    uint32_t length = 0;
    /* volatile, or the compiler calls a strlen that is larger than this function */
    while (((const volatile char *)text)[length]) length++;
    return length;
}

static void put_report(const blob_fleet *fleet, body_writer *out) {
    blob_report_writer writer = {0};
    writer.write = put;
    writer.user = out;
    writer.device_id = fleet->config->serial_number;
    blob_write_report(fleet->config->receiver, &writer);
}

static void sum_report(const blob_fleet *fleet, body_writer *out) {
    memset(out, 0, sizeof *out);
    put_report(fleet, out);
    out->crc |= !out->crc; /* 0 stands for nothing told */
}

int blob_fleet_is_told(const blob_fleet *fleet) {
    body_writer report;
    sum_report(fleet, &report);
    return report.crc == fleet->told_crc;
}

static void put_metric(const blob_fleet *fleet, const blob_fleet_metric *metric, body_writer *out) {
    blob_report report;
    uint32_t length;
    blob_describe(fleet->config->receiver, metric->partition, &report);
    if (!metric->count || !report.active || memcmp(report.active, &metric->model, 4)) return;
    length = length_of(metric->name);
    field(out, FIELD_METRIC, report.active, BLOB_HASH_SIZE, sizeof metric->mean + 1 + length);
    put(out, &metric->mean, sizeof metric->mean);
    put(out, &metric->partition, 1);
    put(out, metric->name, length);
}

static void put_poll(const blob_fleet *fleet, body_writer *out) {
    const blob_fleet_config *config = fleet->config;
    blob_report first;
    uint32_t i;
    if (fleet->sends_report) {
        field(out, FIELD_REPORT, NULL, 0, fleet->report_size);
        put_report(fleet, out);
        if (config->attributes) {
            field(out, FIELD_ATTRIBUTES, config->attributes, length_of(config->attributes), 0);
        }
    } else {
        blob_describe(config->receiver, 0, &first);
        field(out, FIELD_ACTIVE, first.confirmed, first.confirmed ? BLOB_HASH_SIZE : 0, 0);
    }
    if (fleet->has_progress || fleet->downloading) {
        const uint32_t progress[] = {fleet->attempt, fleet->offset, fleet->outcome};
        field(out, FIELD_PROGRESS, progress, sizeof progress, 0);
    }
    for (i = 0; i < config->metric_count; i++) put_metric(fleet, &config->metrics[i], out);
}

/* All of a body that its CRC covers. */
static void put_head(const blob_fleet *fleet, body_writer *out) {
    const uint8_t version = BLOB_FLEET_VERSION;
    const blob_local *local = &fleet->local;
    put(out, &version, 1);
    if (fleet->asking == ASKING_ENROL) {
        field(out, FIELD_SECRET, fleet->stored.secret, sizeof fleet->stored.secret, 0);
        field(out, FIELD_NAME, fleet->config->name, length_of(fleet->config->name), 0);
    } else if (fleet->asking == ASKING_POLL) {
        put_poll(fleet, out);
    } else {
        const uint32_t numbers[] = {local->size, local->steps, local->samples, local->crc};
        field(out, FIELD_TRAINED, numbers, sizeof numbers, BLOB_HASH_SIZE);
        put(out, local->base, BLOB_HASH_SIZE);
    }
}

static uint32_t body_size(const blob_fleet *fleet) {
    uint32_t weights = fleet->asking == ASKING_TRAINED ? fleet->local.size : 0;
    return fleet->head_size + FLEET_CRC_SIZE + weights;
}

uint32_t blob_fleet_note_body(blob_fleet *fleet) {
    body_writer out;
    sum_report(fleet, &out);
    fleet->report_size = out.at;
    fleet->report_crc = out.crc;
    fleet->sends_report = out.crc != fleet->told_crc;
    out.at = out.crc = 0;
    put_head(fleet, &out);
    fleet->head_size = out.at;
    fleet->head_crc = out.crc;
    return body_size(fleet);
}

uint32_t blob_fleet_body(blob_fleet *fleet, uint32_t offset, uint8_t *to, uint32_t size) {
    uint32_t end = body_size(fleet);
    body_writer out;
    if (offset >= end) return 0;
    if (size > end - offset) size = end - offset;
    memset(to, 0, size); /* so that a body that has shrunk sends nothing of the caller's RAM */
    out.at = out.crc = 0;
    out.from = offset;
    out.size = size;
    out.to = to;
    put_head(fleet, &out);
    out.at = fleet->head_size;
    put(&out, &fleet->head_crc, FLEET_CRC_SIZE);
#if BLOB_WITH_LOCAL
    /* If the read fails, or a save came between, the service finds the weights' CRC wrong. */
    if (offset + size > out.at) {
        uint32_t start = offset > out.at ? offset : out.at;
        (void)blob_local_read(fleet->config->receiver, fleet->next_local, start - out.at,
                              to + (start - offset), offset + size - start);
    }
#endif
    return size;
}
