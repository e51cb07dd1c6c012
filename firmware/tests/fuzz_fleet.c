/* Any answers to the fleet client. Two bytes pick the device and its ranges. Then comes an answer
 * for each request: a byte of options, a u16 size, and that many bytes. */
#include <stdlib.h>
#include <string.h>

#include "fleet/fleet_private.h"
#include "fuzz_rigs.h"

enum { STATUS_BITS = 7, WITH_CRC = 8, BYTE_BY_BYTE = 16, THEN_RUN = 32, THEN_RESET = 64 };

#define MOST_STEPS 100000
#define LONGEST_WAIT_MS 1200000000u

static uint8_t stored[BLOB_FLEET_STORED_SIZE];
static uint32_t now_ms;

static int load(void *user, uint8_t *to, uint32_t size) {
    memcpy(to, user, size);
    return 0;
}

static int save(void *user, const uint8_t *from, uint32_t size) {
    memcpy(user, from, size);
    return 0;
}

static int fill(void *user, uint8_t *to, uint32_t size) {
    (void)user;
    memset(to, (int)(now_ms & 255), size);
    return 0;
}

static void check_text(const char *text, size_t room) {
    fuzz_require(*text && strlen(text) < room, "a path or token has a bounded length");
    for (; *text; text++) fuzz_require(*text > ' ' && *text <= '~', "no answer shapes a header");
}

static void await_request(blob_fleet *fleet, blob_fleet_request *request) {
    uint32_t steps = 0;
    blob_status status;
    while ((status = blob_fleet_next(fleet, now_ms, request)) != BLOB_NEED_INPUT) {
        fuzz_require(++steps < MOST_STEPS, "the client always speaks again");
        if (status != BLOB_OK) continue;
        fuzz_require(request->wait_ms && request->wait_ms < LONGEST_WAIT_MS, "waits are bounded");
        now_ms += steps > 3 ? LONGEST_WAIT_MS : request->wait_ms;
    }
    check_text(request->path, BLOB_FLEET_PATH_MAX);
    check_text(request->token, BLOB_FLEET_TOKEN_MAX);
    fuzz_require(request->path[0] == '/', "a path cannot change the server's name");
    fuzz_require(request->first <= request->last, "a range is not empty");
}

static void check_body(blob_fleet *fleet, uint32_t size, uint32_t piece) {
    uint8_t *whole = malloc(size), *pieces = malloc(size);
    uint32_t at = 0;
    fuzz_require(blob_fleet_body(fleet, 0, whole, size) == size, "a body has its size");
    while (at < size) at += blob_fleet_body(fleet, at, pieces + at, piece);
    fuzz_require(!memcmp(whole, pieces, size), "a body is the same in any pieces");
    free(whole);
    free(pieces);
}

static void answer(blob_fleet *fleet, uint32_t options, const uint8_t *bytes, uint32_t size) {
    static const int statuses[] = {200, 206, 0, 401, 404, 412, 429, 503};
    int http_status = statuses[options & STATUS_BITS];
    uint32_t crc = blob_crc32(0, bytes, size), total = size + (options & WITH_CRC ? 4 : 0), at;
    uint32_t piece = options & BYTE_BY_BYTE ? 1 : total, steps = 0;
    uint8_t *body = malloc(total + 1);
    blob_status status = BLOB_NEED_INPUT;
    memcpy(body, bytes, size);
    memcpy(body + size, &crc, total - size);
    for (at = 0; at < total && status == BLOB_NEED_INPUT; at += piece) {
        blob_input input = {body + at, piece, 0};
        while ((status = blob_fleet_receive(fleet, http_status, &input)) == BLOB_BUSY) {
            fuzz_require(++steps < MOST_STEPS, "work ends");
        }
    }
    blob_fleet_end(fleet, http_status, now_ms);
    if (http_status >= 429 && size) blob_fleet_retry_after(fleet, crc);
    free(body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *at = data + 2, *end = data + size;
    blob_fleet_config config = {0};
    blob_fleet_metric metric;
    blob_fleet_request request;
    blob_piece weights = {data, 2};
    blob_fleet *fleet;
    rig *device;
    if (size < 2) return 0;
    device = fuzz_rig(data[0]);
    device->config.allow = BLOB_ALLOW_UNSIGNED | BLOB_ALLOW_PULL;
    if (data[0] & 4) blob_local_save(device->receiver, 0, &weights, 1, 1, 1);
    memset(stored, 0, sizeof stored);
    now_ms = UINT32_MAX - 5000;
    config.receiver = device->receiver;
    config.name = config.enrolment_token = "fuzz";
    config.load = load;
    config.save = save;
    config.random = fill;
    config.user = stored;
    config.range_size = 64u * data[1];
    config.metrics = &metric;
    config.metric_count = 1;
    fleet = malloc(sizeof *fleet);
    fuzz_require(blob_fleet_init(fleet, &config) == BLOB_OK, "the client starts");
    while (end - at >= 3) {
        uint32_t options = at[0], length = at[1] | (uint32_t)at[2] << 8;
        at += 3;
        if (length > (uint32_t)(end - at)) length = (uint32_t)(end - at);
        await_request(fleet, &request);
        if (request.body_size) check_body(fleet, request.body_size, 61u + data[1]);
        answer(fleet, options, at, length);
        at += length;
        if (options & THEN_RUN) {
            blob_fleet_activate(fleet, 0);
            blob_confirm(device->receiver, 0);
            blob_fleet_measure(fleet, 0, "score", (float)length);
        }
        if (options & THEN_RESET) {
            rig_boot(device);
            blob_fleet_init(fleet, &config);
        }
    }
    await_request(fleet, &request);
    fuzz_check(device);
    device->config.allow = BLOB_ALLOW_UNSIGNED;
    free(fleet);
    return 0;
}
