/* The link's main loop. A frame of an update stays in the buffer, unanswered, until the receiver
 * has finished with it. That is all that holds the host back. */
#include <string.h>

#include "link_private.h"

#define BUSY_EVERY_MS 250

blob_status blob_link_init(blob_link *link, const blob_link_config *config) {
    memset(link, 0, sizeof *link);
    link->config = config;
    if (!config->receiver || !config->write) return BLOB_E_CONFIG;
    return config->buffer && config->buffer_size >= BLOB_LINK_BUFFER_MIN ? BLOB_OK : BLOB_E_BUFFER;
}

static void hold(blob_link *link, const link_request *request, uint32_t size) {
    uint32_t ring_size = link->config->buffer_size, start = link->tail + LINK_DATA_HEAD;
    if (start >= ring_size) start -= ring_size;
    link->wrapped = (uint16_t)(start + size > ring_size ? start + size - ring_size : 0);
    link->input.bytes = link->config->buffer + start;
    link->input.size = size - link->wrapped;
    link->input.offset = request->offset;
    link->tag = request->tag;
    link->holding = 1;
}

static void finish(blob_link *link, const link_request *request) {
    link->holding = 0;
    link->tail = link->scanned;
    blob_link_answer(link, request);
}

/* Returns whether a request was found. */
static int take_request(blob_link *link, link_request *request) {
    uint32_t size = blob_link_unframe(link, request);
    if (!size) return 0;
    if (request->command == LINK_DATA && link->begun && size > LINK_DATA_HEAD) {
        hold(link, request, size - LINK_DATA_HEAD);
    } else {
        finish(link, request);
    }
    return 1;
}

blob_status blob_link_step(blob_link *link, uint32_t now_ms) {
    link_request request;
    int found = !link->holding && take_request(link, &request);
    if (found) link->spoke_at = now_ms;
    link->status = (uint8_t)blob_step(link->config->receiver, link->holding ? &link->input : NULL);
    if (!link->holding) return found || link->status == BLOB_BUSY ? BLOB_BUSY : BLOB_OK;

    request.tag = link->tag;
    if (link->status == BLOB_BUSY) {
        if (now_ms - link->spoke_at >= BUSY_EVERY_MS) {
            link->spoke_at = now_ms;
            request.command = LINK_BUSY;
            blob_link_answer(link, &request);
        }
    } else if (link->wrapped) {
        link->input.bytes = link->config->buffer;
        link->input.offset += link->input.size;
        link->input.size = link->wrapped;
        link->wrapped = 0;
    } else {
        request.command = LINK_DATA;
        finish(link, &request);
    }
    return BLOB_BUSY;
}
