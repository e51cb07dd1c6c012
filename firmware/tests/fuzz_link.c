/* Any traffic on the line. Two bytes pick the device, what it allows, and the link's buffer. Then
 * come pieces: a byte of options, a size, and that many bytes, sent as a good frame or as they are.
 */
#include <stdlib.h>

#include "fuzz_rigs.h"
#include "link/link_private.h"

enum { AS_THEY_ARE = 1, WITHOUT_STEPPING = 2, THEN_ACTIVATE = 4 };

#define MOST_STEPS 100000
#define LONGEST_REFUSAL 10 /* a framed answer that has no body */

static blob_link link;
static uint32_t answered, now_ms;

static void to_host(void *user, const uint8_t *bytes, uint32_t size) {
    uint32_t i;
    (void)user;
    fuzz_require(size <= 256, "a write has at most 256 bytes");
    for (i = 0; i + 1 < size; i++) fuzz_require(bytes[i] != 0, "a zero only ends a frame");
    answered += size;
}

static void to_device(void *user, const uint8_t *bytes, uint32_t size) {
    (void)user;
    blob_link_receive(&link, bytes, size);
}

static void send_frame(const uint8_t *message, uint32_t size) {
    blob_link_config host = {0};
    link_writer out = {0};
    host.write = to_device;
    out.config = &host;
    out.filled = 1;
    blob_link_put(&out, message, size - 1);
    blob_link_close(&out, message[size - 1]);
}

static void settle(void) {
    uint32_t steps = 0;
    while (blob_link_step(&link, now_ms += 100) == BLOB_BUSY) {
        fuzz_require(++steps < MOST_STEPS, "work ends");
    }
}

/* The bytes of the answer to a request, after whatever was left on the line. */
static uint32_t ask(const uint8_t *message, uint32_t size) {
    settle();
    blob_link_receive(&link, (const uint8_t *)"", 1);
    settle();
    answered = 0;
    send_frame(message, size);
    settle();
    return answered;
}

static void play(rig *device, const uint8_t *at, const uint8_t *end) {
    while (end - at > 2) {
        uint32_t options = at[0], size = at[1] + 1u;
        at += 2;
        if (size > (uint32_t)(end - at)) size = (uint32_t)(end - at);
        if (options & AS_THEY_ARE) {
            blob_link_receive(&link, at, size);
        } else {
            send_frame(at, size);
        }
        at += size;
        if (!(options & WITHOUT_STEPPING)) settle();
        if (options & THEN_ACTIVATE) blob_activate(device->receiver, 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint8_t hello[] = {LINK_HELLO, 1};
    static const uint8_t read[LINK_REQUEST_SIZE] = {LINK_READ, 2, 0, 0, 0, 0, 64};
    blob_link_config config = {0};
    rig *device;
    if (size < 2) return 0;
    device = fuzz_rig(data[0]);
    device->config.allow =
        BLOB_ALLOW_UNSIGNED | (data[0] >> 2 & (BLOB_ALLOW_READ | BLOB_ALLOW_PULL));
    config.receiver = device->receiver;
    config.write = to_host;
    config.buffer_size = (uint16_t)(BLOB_LINK_BUFFER_MIN + 3 * data[1]);
    config.buffer = malloc(config.buffer_size);
    fuzz_require(blob_link_init(&link, &config) == BLOB_OK, "the link starts");
    play(device, data + 2, data + size);
    fuzz_require(ask(hello, sizeof hello) > LONGEST_REFUSAL, "nothing jams the link");
    if (!(device->config.allow & BLOB_ALLOW_READ)) {
        fuzz_require(ask(read, sizeof read) <= LONGEST_REFUSAL, "the model stays private");
    }
    fuzz_check(device);
    device->config.allow = BLOB_ALLOW_UNSIGNED;
    free(config.buffer);
    return 0;
}
