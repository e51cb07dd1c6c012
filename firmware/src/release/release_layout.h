/* Where things are in a release. Private to src/. */
#ifndef BLOB_RELEASE_LAYOUT_H
#define BLOB_RELEASE_LAYOUT_H

#include "blob_release.h"

enum {
    AT_VERSION = 4,
    AT_ALGORITHM = 5,
    AT_SIZE = 6,
    AT_SEQUENCE = 8,
    AT_BLOB_SIZE = 12,
    AT_SUBJECT = 16,
    AT_KEY_ID = 48,
    AT_ACTION = 56,
    AT_PRODUCT_SIZE = 57,
    AT_PARTITION_SIZE = 58,
    AT_NAMES = 59
};

enum {
    NEED_FORMAT = 1,
    NEED_ACCELERATOR,
    NEED_INTERFACE,
    NEED_IO,
    NEED_GRAPH,
    NEED_QUANTIZATION,
    NEED_OPERATORS,
    NEED_ARENA
};

#define NEED_MUST_UNDERSTAND 0x80u
#define NEED_HASH_SIZE 8u

static inline uint32_t release_u16(const uint8_t *at) { return at[0] | (uint32_t)at[1] << 8; }

static inline uint32_t release_u32(const uint8_t *at) {
    return release_u16(at) | release_u16(at + 2) << 16;
}

static inline uint32_t release_needs_start(const blob_release *release) {
    return (uint32_t)AT_NAMES + release->bytes[AT_PRODUCT_SIZE] + release->bytes[AT_PARTITION_SIZE];
}

/* The needs end where the signature starts, and the signature covers everything before it. */
static inline uint32_t release_needs_end(const blob_release *release) {
    return release->size - (release->key_id ? (uint32_t)BLOB_SIGNATURE_SIZE : 0u);
}

/* Returns 0 on success. */
int blob_sha256(const blob_crypto *crypto, const uint8_t *bytes, uint32_t size, uint8_t *digest);

/* Whether a C string is exactly these bytes. */
int blob_release_same_text(const char *text, const uint8_t *bytes, uint32_t size);

#endif
