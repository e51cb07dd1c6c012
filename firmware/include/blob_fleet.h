/* The fleet client: keeps a device that has a network at the model that the service assigns.
 *
 * It has no heap, no globals and no I/O. It says which HTTP request to make next and takes the
 * answer's bytes; your SDK's HTTP and TLS carry them. One round is:
 *
 *     blob_fleet_next       which request, or how long to wait
 *     blob_fleet_body       the request's body, in pieces of any size
 *     blob_fleet_receive    the answer's body, likewise
 *     blob_fleet_end        always, even if no answer came
 *
 * These calls use the receiver, so make them as you make its own: one at a time, between
 * inferences. docs/porting.md has an example, and docs/formats/fleet.md specifies the bytes.
 */
#ifndef BLOB_FLEET_H
#define BLOB_FLEET_H

#include "blob_receiver.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BLOB_FLEET_VERSION 1
#define BLOB_FLEET_STORED_SIZE 104 /* bytes that `load` and `save` keep */
#define BLOB_FLEET_PATH_MAX 80     /* bytes in a request's path, with its zero */
#define BLOB_FLEET_TOKEN_MAX 60    /* and in a token that the service gives */
#define BLOB_FLEET_TRAINED 4       /* trained weights are sent from this many partitions */

/* RAM for one metric. Its fields are private. */
typedef struct {
    const char *name;
    uint32_t model; /* the start of the hash of the model that was measured */
    float mean;
    uint16_t count;
    uint8_t partition;
} blob_fleet_metric;

/* Callbacks return 0 on success. */
typedef struct {
    blob_receiver *receiver;
    const char *name;            /* unique in the fleet, such as a serial number */
    const char *enrolment_token; /* may be shared by the fleet, and buys the device its own */

    /* Keep BLOB_FLEET_STORED_SIZE bytes across resets. `load` succeeds, and leaves `to` alone, if
     * nothing was ever saved. A power cut during `save` must leave the old bytes or the new. */
    int (*load)(void *user, uint8_t *to, uint32_t size);
    int (*save)(void *user, const uint8_t *from, uint32_t size);
    /* Bytes that nobody can guess: the device's token is made from them. */
    int (*random)(void *user, uint8_t *to, uint32_t size);
    void *user;

    /* The rest may be left zero. */
    const char *device_token;   /* one given at the factory, instead of enrolling */
    const char *serial_number;  /* lets the service notice that a board was replaced */
    const char *attributes;     /* for choosing devices, such as "firmware=1.4\nregion=eu" */
    uint32_t range_size;        /* the most bytes that one request downloads; 0: 32 KiB */
    blob_fleet_metric *metrics; /* RAM for blob_fleet_measure: one for each name and partition */
    uint32_t metric_count;
} blob_fleet_config;

/* A request with a body is a POST. One without is a GET with `Range: bytes=FIRST-LAST`. */
typedef struct {
    const char *path;  /* put it after the server's address */
    const char *token; /* send `Authorization: Bearer TOKEN` */
    uint32_t body_size;
    uint32_t first, last;
    uint32_t wait_ms; /* only when there is no request */
} blob_fleet_request;

/* Its fields are private. */
typedef struct {
    const blob_fleet_config *config;
    uint8_t asking, failures, unsaved, must_enrol;
    uint8_t downloading, outcome, has_progress, sends_report;
    uint8_t backing_off, idle_polls, next_local, refused_locals;
    uint32_t since, wait_ms;
    uint32_t report_size, report_crc, told_crc; /* of the report now, and as the service has it */
    uint32_t offer_crc, attempt, update_size, offset;
    uint32_t head_size, head_crc, received;
    struct {
        uint8_t secret[16];
        uint32_t has_secret;
        uint8_t offered[8]; /* the start of the hash of the last model that was offered */
        uint32_t trained[BLOB_FLEET_TRAINED]; /* the CRC of the weights that were last sent */
        char token[BLOB_FLEET_TOKEN_MAX];
    } stored;
    blob_local local;
    char path[BLOB_FLEET_PATH_MAX];
    uint32_t answer[28];
} blob_fleet;

/* Call it after blob_init. `config` must outlive the client. Returns BLOB_OK, BLOB_E_CONFIG for
 * a missing field, or BLOB_E_READ if `load` failed. */
blob_status blob_fleet_init(blob_fleet *fleet, const blob_fleet_config *config);

/* Makes one blob_step, and decides what comes next. `now_ms` is any millisecond clock.
 *   BLOB_BUSY        call again
 *   BLOB_NEED_INPUT  make the request
 *   BLOB_OK          call again within request->wait_ms; sooner does no harm */
blob_status blob_fleet_next(blob_fleet *fleet, uint32_t now_ms, blob_fleet_request *request);

/* Copies at most `size` bytes of the request's body, from `offset` on, and returns how many. */
uint32_t blob_fleet_body(blob_fleet *fleet, uint32_t offset, uint8_t *to, uint32_t size);

/* Takes the next piece of the answer's body, and moves `input` past what it took. The input's
 * `offset` is the client's to set.
 *   BLOB_BUSY        call again with the same `input`
 *   BLOB_NEED_INPUT  bring the next piece, if there is one
 *   BLOB_OK          the rest is not needed: drop it, or close the connection */
blob_status blob_fleet_receive(blob_fleet *fleet, int http_status, blob_input *input);

/* Ends the request. `http_status` is 0 if no answer came. */
void blob_fleet_end(blob_fleet *fleet, int http_status, uint32_t now_ms);

/* Call this after blob_fleet_end if a 429 or 503 came with `Retry-After: SECONDS`. The client then
 * waits that much longer, by an hour at most. */
void blob_fleet_retry_after(blob_fleet *fleet, uint32_t seconds);

/* Use this instead of blob_activate. A model that the service offered stays pending, with the
 * result BLOB_E_NO_PENDING, until the service knows that it is about to run. So a model that
 * crashes the device is counted against its rollout, even if the device never speaks again. */
blob_status blob_fleet_activate(blob_fleet *fleet, uint32_t partition);

/* Adds a sample of how the running model does, such as its confidence. The mean of each name goes
 * out with the next poll. Samples never count for another model than the one that ran.
 * `name` must outlive the client. BLOB_E_BUFFER means that config->metrics is full. */
blob_status blob_fleet_measure(blob_fleet *fleet, uint32_t partition, const char *name,
                               float value);

#ifdef __cplusplus
}
#endif

#endif
