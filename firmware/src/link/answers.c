/* What the device says to each request.
 *
 * The status comes last, because an answer streams out through 256 bytes of stack and a flash read
 * may fail halfway. READ can give the CRCs of blocks, so that a host reads only those that differ:
 * reading a whole model back costs more than sending a full image.
 */
#include "link_private.h"

#define DEFAULT_HALT_MS 5000
#define PIECE 32

static void greet(link_writer *out) {
    const blob_link_config *config = out->config;
    uint16_t limits[3];
    limits[0] = (uint16_t)(BLOB_LINK_VERSION | (config->lockstep != 0) << 8);
    limits[1] = (uint16_t)(config->buffer_size - 1);
    limits[2] = config->halt_ms ? config->halt_ms : DEFAULT_HALT_MS;
    blob_link_put(out, limits, sizeof limits);
}

static void report(link_writer *out) {
    blob_report_writer writer;
    writer.write = blob_link_put;
    writer.user = out;
    writer.device_id = out->config->device_id;
    writer.metrics = out->config->metrics;
    writer.metric_count = out->config->metric_count;
    blob_write_report(out->config->receiver, &writer);
}

static void tell_progress(link_writer *out) {
    uint32_t progress[2];
    progress[0] = blob_offset(out->config->receiver);
    progress[1] = blob_erases(out->config->receiver);
    blob_link_put(out, progress, sizeof progress);
}

static blob_status read_spare(blob_receiver *receiver, uint32_t partition, uint32_t at, uint8_t *to,
                              uint32_t size) {
    const blob_area *slot;
    blob_report report;
    if (!(receiver->config->allow & BLOB_ALLOW_READ)) return BLOB_E_FORBIDDEN;
    blob_describe(receiver, partition, &report);
    if (at > report.target_size || size > report.target_size - at) return BLOB_E_RANGE;
    slot = &receiver->config->partitions[partition].slots[report.target_slot];
    return slot->flash->read(slot->flash->user, slot->offset + at, to, size) ? BLOB_E_READ
                                                                             : BLOB_OK;
}

static blob_status read_piece(blob_receiver *receiver, const link_request *request, uint32_t at,
                              uint8_t *to, uint32_t size) {
    uint32_t partition = request->partition;
    if (request->area == LINK_AREA_MODEL) return blob_read(receiver, partition, at, to, size);
    if (request->area == LINK_AREA_SPARE) return read_spare(receiver, partition, at, to, size);
#if BLOB_WITH_LOCAL
    if (request->area == LINK_AREA_LOCAL && receiver->config->allow & BLOB_ALLOW_PULL) {
        return blob_local_read(receiver, partition, at, to, size);
    }
#endif
    return BLOB_E_FORBIDDEN;
}

/* Sends bytes, or with a block size the CRC of each block, so a host can read only what it lacks.
 */
static blob_status send_bytes(link_writer *out, const link_request *request) {
    uint8_t piece[PIECE];
    uint32_t done = 0, crc = 0;
    while (done < request->size) {
        uint32_t size = request->size - done < PIECE ? request->size - done : PIECE;
        blob_status status =
            read_piece(out->config->receiver, request, request->offset + done, piece, size);
        if (status != BLOB_OK) return status;
        done += size;
        if (!request->block) {
            blob_link_put(out, piece, size);
            continue;
        }
        crc = blob_crc32(crc, piece, size);
        if (done % request->block == 0 || done == request->size) {
            blob_link_put(out, &crc, sizeof crc);
            crc = 0;
        }
    }
    return BLOB_OK;
}

static blob_status describe_local(link_writer *out, const link_request *request) {
    blob_status status = BLOB_E_FORBIDDEN;
#if BLOB_WITH_LOCAL
    blob_receiver *receiver = out->config->receiver;
    blob_local local;
    if (receiver->config->allow & BLOB_ALLOW_PULL) {
        status = blob_local_open(receiver, request->partition, &local);
    }
    if (status == BLOB_OK) {
        const uint32_t numbers[] = {local.size, local.steps, local.samples, local.crc};
        blob_link_put(out, numbers, sizeof numbers);
        blob_link_put(out, local.base, sizeof local.base);
    }
#else
    (void)out;
    (void)request;
#endif
    return status;
}

static blob_status carry_out(blob_link *link, const link_request *request, link_writer *out) {
    blob_status status;
    switch (request->command) {
    case LINK_BUSY: return BLOB_BUSY;
    case LINK_HELLO: greet(out); return BLOB_OK;
    case LINK_REPORT: report(out); return BLOB_OK;
    case LINK_BEGIN:
        status = blob_begin(link->config->receiver);
        link->begun = status == BLOB_OK;
        return status;
    case LINK_DATA:
    case LINK_POLL: tell_progress(out); return link->begun ? link->status : LINK_E_NOT_BEGUN;
    case LINK_READ: return BLOB_WITH_READ ? send_bytes(out, request) : BLOB_E_FORBIDDEN;
    case LINK_LOCAL: return describe_local(out, request);
    default: return LINK_E_UNKNOWN;
    }
}

void blob_link_answer(blob_link *link, const link_request *request) {
    link_writer out;
    blob_link_open(&out, link->config, request);
    blob_link_close(&out, (uint8_t)carry_out(link, request, &out));
}
