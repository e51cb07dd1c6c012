/* The link's main loop. A frame of an update stays in the buffer, unanswered, until the receiver
 * has finished with it. That is the only flow control, so an erase holds the host back with no
 * timer and no extra wire. A few hundred bytes of patch can mean a minute of erasing, so BUSY is
 * sent meanwhile, and the host can still give up on a dead device in seconds.
 *
 * Frames that arrive out of order are ignored, since keeping them would need more RAM. After a loss
 * the host sends everything again from there on, in shorter frames. An offset can thus repeat, and
 * only a request's tag tells the host which frame was answered. An update starts with BEGIN, or
 * else a lost first frame would let a new update continue an old one.
 */
#include <string.h>

#include "link_private.h"

#define BUSY_EVERY_MS 250

blob_status blob_link_init(blob_link *link, const blob_link_config *config) {
    memset(link, 0, sizeof *link);
    link->config = config;
    if (!config->receiver || !config->write) return BLOB_E_CONFIG;
    if (!BLOB_WITH_READ && config->receiver->config->allow & (BLOB_ALLOW_READ | BLOB_ALLOW_PULL)) {
        return BLOB_E_COMPILED_OUT;
    }
    return config->buffer && config->buffer_size >= BLOB_LINK_BUFFER_MIN ? BLOB_OK : BLOB_E_BUFFER;
}

static void hold(blob_link *link, const link_request *request, uint32_t size) {
    uint32_t ring_size = link->config->buffer_size, start = link->tail + LINK_DATA_HEAD;
    if (start >= ring_size) start -= ring_size;
    link->wrapped = start + size > ring_size ? start + size - ring_size : 0;
    link->input.bytes = link->config->buffer + start;
    link->input.size = size - link->wrapped;
    link->input.offset = request->offset;
    link->tag = request->tag;
    link->holding = 1;
}

/* Gives the frame in hand to the receiver, and returns whether that has finished with it. */
static int feed(blob_link *link) {
    link->status = (uint8_t)blob_step(link->config->receiver, &link->input);
    if (link->status == BLOB_BUSY) return 0;
    if (!link->wrapped) return 1;
    link->input.bytes = link->config->buffer;
    link->input.offset += link->input.size;
    link->input.size = link->wrapped;
    link->wrapped = 0;
    return 0;
}

blob_status blob_link_step(blob_link *link, uint32_t now_ms) {
    link_request request = {0};
    uint32_t size = link->holding ? 0 : blob_link_unframe(link, &request);
    int finished;
    if (size) link->spoke_at = now_ms;
    if (request.command == LINK_DATA && size > LINK_DATA_HEAD && link->begun) {
        hold(link, &request, size - LINK_DATA_HEAD);
    }
    finished = feed(link);
    if (link->holding) {
        if (!finished && now_ms - link->spoke_at < BUSY_EVERY_MS) return BLOB_BUSY;
        link->spoke_at = now_ms;
        link->holding = !finished;
        request.command = finished ? LINK_DATA : LINK_BUSY;
        request.tag = link->tag;
    } else if (!size) {
        return finished ? BLOB_OK : BLOB_BUSY;
    }
    if (!link->holding) {
        link->input.size = 0;
        link->tail = link->scanned;
    }
    blob_link_answer(link, &request);
    return BLOB_BUSY;
}
