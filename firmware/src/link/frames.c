/* COBS frames with a CRC-32: in through a ring buffer, and out one run at a time.
 *
 * COBS adds at most 0.4% whatever the data, unlike SLIP or base64. Frames are decoded where they
 * arrive, so the device needs only one buffer. It holds two frames, so that one can arrive while
 * the other is handled. A zero byte goes before each answer. It ends any log text on the line,
 * which then fails its CRC and is dropped.
 */
#include "link_private.h"

#define ANSWER 0x80
#define FULL_RUN 255
#define CRC_RESIDUE 0x2144DF1Cu /* the CRC of any message followed by its own CRC */

static uint32_t after(uint32_t index, uint32_t ring_size) {
    return ++index == ring_size ? 0 : index;
}

uint32_t blob_link_receive(blob_link *link, const uint8_t *bytes, uint32_t size) {
    volatile uint8_t *ring = link->config->buffer;
    uint32_t stored;
    for (stored = 0; stored < size; stored++) {
        uint32_t head = link->head, next = after(head, link->config->buffer_size);
        if (next == link->tail) break;
        ring[head] = bytes[stored];
        link->head = next;
    }
    return stored;
}

static uint32_t decode(const blob_link *link, uint8_t *start) {
    volatile uint8_t *ring = link->config->buffer;
    uint32_t ring_size = link->config->buffer_size;
    uint32_t from = link->tail, to = from, size = 0, crc = 0, left = 0, code = FULL_RUN;
    uint8_t byte;
    for (; (byte = ring[from]) != 0; from = after(from, ring_size)) {
        if (!left--) {
            uint32_t ended = code;
            code = byte;
            left = code - 1;
            if (ended == FULL_RUN) continue;
            byte = 0;
        }
        if (size < LINK_REQUEST_SIZE) start[size] = byte;
        size++;
        ring[to] = byte;
        to = after(to, ring_size);
        crc = blob_crc32(crc, &byte, 1);
    }
    return !left && crc == CRC_RESIDUE && size >= 2 + LINK_CRC_SIZE ? size - LINK_CRC_SIZE : 0;
}

uint32_t blob_link_unframe(blob_link *link, link_request *request) {
    const volatile uint8_t *ring = link->config->buffer;
    while (link->scanned != link->head) {
        uint32_t size = 0, ring_size = link->config->buffer_size;
        uint8_t byte = ring[link->scanned];
        link->scanned = after(link->scanned, ring_size);
        if (!byte) size = decode(link, (uint8_t *)request + sizeof request->padding);
        if (size && request->command < ANSWER) return size;
        /* No frame fills the buffer without its zero, so that is text or noise. */
        if (!byte || after(link->scanned, ring_size) == link->tail) link->tail = link->scanned;
    }
    return 0;
}

static void end_run(link_writer *out, uint32_t delimiters) {
    out->run[0] = (uint8_t)out->filled;
    out->run[out->filled] = 0;
    out->config->write(out->config->user, out->run, out->filled + delimiters);
    out->filled = 1;
}

void blob_link_put(void *writer, const void *bytes, uint32_t size) {
    link_writer *out = writer;
    const uint8_t *byte = bytes;
    out->crc = blob_crc32(out->crc, byte, size);
    for (; size; size--, byte++) {
        if (*byte) out->run[out->filled++] = *byte;
        if (!*byte || out->filled == FULL_RUN) end_run(out, 0);
    }
}

void blob_link_open(link_writer *out, const blob_link_config *config, const link_request *request) {
    uint8_t head[2];
    head[0] = request->command | ANSWER;
    head[1] = request->tag;
    out->config = config;
    out->crc = out->filled = 0;
    end_run(out, 1); /* a lone zero parts the frame from any text before it */
    blob_link_put(out, head, sizeof head);
}

void blob_link_close(link_writer *out, uint8_t status) {
    uint32_t crc;
    blob_link_put(out, &status, 1);
    crc = out->crc;
    blob_link_put(out, &crc, sizeof crc);
    end_run(out, 1);
}
