/* The serial link: lets `blob-agent` talk to a receiver over a UART, USB or TCP byte stream.
 *
 * It has no heap and no globals. Log text may share the line, as long as none is printed from an
 * interrupt in the middle of blob_link_step. docs/formats/link.md specifies the bytes.
 */
#ifndef BLOB_LINK_H
#define BLOB_LINK_H

#include "blob_report.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BLOB_LINK_VERSION 1
#define BLOB_LINK_BUFFER_MIN 97

typedef struct {
    blob_receiver *receiver;
    /* Sends or queues all the bytes, at most 256 a call. */
    void (*write)(void *user, const uint8_t *bytes, uint32_t size);
    void *user;
    /* RAM for bytes that have arrived. The host never sends more than fits.
     * 768 bytes keep a 115200-baud USB adapter busy; more suit faster lines. */
    uint8_t *buffer;
    uint16_t buffer_size;

    /* The rest may be left zero. */
    uint16_t halt_ms; /* the longest time from one step to the next, erases included; 0: 5000 */
    /* 1 if bytes that arrive during a flash operation are lost, because the CPU halts or the UART
     * is polled. The host then waits for an answer to each frame. */
    uint8_t lockstep;
    const char *device_id; /* such as a serial number */
    const blob_metric *metrics;
    uint32_t metric_count;
} blob_link_config;

/* Its fields are private. */
typedef struct {
    const blob_link_config *config;
    uint8_t holding, tag, begun, status;
    blob_input input; /* what is left of the frame in hand, up to the buffer's end */
    uint32_t spoke_at;
    volatile uint32_t head, tail;
    uint32_t scanned;
    uint32_t wrapped; /* bytes of the frame in hand that lie at the buffer's start */
} blob_link;

/* Call it after blob_init and before the UART's interrupt is on. `config` must outlive the link.
 * Returns BLOB_OK, BLOB_E_CONFIG, BLOB_E_COMPILED_OUT or BLOB_E_BUFFER. */
blob_status blob_link_init(blob_link *link, const blob_link_config *config);

/* Stores bytes from the line, and returns how many fitted. It only copies, and is the one call
 * that may come from an interrupt. */
uint32_t blob_link_receive(blob_link *link, const uint8_t *bytes, uint32_t size);

/* Serves at most one request and makes one blob_step. Call it between inferences.
 * `now_ms` is any millisecond clock; it only paces the signs of life during long work.
 * Returns BLOB_BUSY if there is more to do at once, and otherwise BLOB_OK. */
blob_status blob_link_step(blob_link *link, uint32_t now_ms);

#ifdef __cplusplus
}
#endif

#endif
