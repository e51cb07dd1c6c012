/* Parses a release, and checks who signed it and whom it is for. */
#include <string.h>

#include "release_layout.h"

#define ALGORITHM_P256 1

blob_release_status blob_release_size(const uint8_t prefix[BLOB_RELEASE_PREFIX], uint32_t *size) {
    uint32_t least = AT_NAMES + (uint32_t)prefix[AT_ALGORITHM] * BLOB_SIGNATURE_SIZE;
    *size = release_u16(prefix + AT_SIZE);
    if (memcmp(prefix, "BREL", 4) != 0) return BLOB_RELEASE_E_FOREIGN;
    if (prefix[AT_VERSION] != BLOB_RELEASE_VERSION || prefix[AT_ALGORITHM] > ALGORITHM_P256) {
        return BLOB_RELEASE_E_NEWER;
    }
    return *size < least || *size > BLOB_RELEASE_MAX ? BLOB_RELEASE_E_DAMAGED : BLOB_RELEASE_OK;
}

static int size_suits(uint32_t need, uint32_t size) {
    if (need >= NEED_IO && need <= NEED_QUANTIZATION) return size == NEED_HASH_SIZE;
    if (need == NEED_OPERATORS) return size % 2 == 0;
    return need != NEED_ARENA || size == 4;
}

/* Needs fill their space exactly, in rising order, so none can be stated twice. */
static int needs_are_whole(const blob_release *release) {
    uint32_t at = release_needs_start(release), end = release_needs_end(release), last = 0;
    while (at + 2 <= end) {
        uint32_t need = release->bytes[at] & ~NEED_MUST_UNDERSTAND, size = release->bytes[at + 1];
        if (need <= last || !size_suits(need, size)) return 0;
        last = need;
        at += 2 + size;
    }
    return at == end;
}

blob_release_status blob_release_parse(blob_release *release, const uint8_t *bytes, uint32_t size) {
    uint32_t stated;
    blob_release_status status;
    if (size < BLOB_RELEASE_PREFIX) return BLOB_RELEASE_E_FOREIGN;
    status = blob_release_size(bytes, &stated);
    if (status != BLOB_RELEASE_OK) return status;
    if (size < stated) return BLOB_RELEASE_E_DAMAGED;
    release->bytes = bytes;
    release->key_id = bytes[AT_ALGORITHM] ? bytes + AT_KEY_ID : NULL;
    release->subject = bytes + AT_SUBJECT;
    release->blob_size = release_u32(bytes + AT_BLOB_SIZE);
    release->sequence = release_u32(bytes + AT_SEQUENCE);
    release->size = (uint16_t)stated;
    release->action = bytes[AT_ACTION];
    if (release->action > BLOB_ACTION_RETIRE_KEY) return BLOB_RELEASE_E_NEWER;
    /* An install has a blob, and nothing else has one. */
    if ((release->action == BLOB_ACTION_INSTALL) != (release->blob_size != 0)) {
        return BLOB_RELEASE_E_DAMAGED;
    }
    return needs_are_whole(release) ? BLOB_RELEASE_OK : BLOB_RELEASE_E_DAMAGED;
}

int blob_sha256(const blob_crypto *crypto, const uint8_t *bytes, uint32_t size, uint8_t *digest) {
    return crypto->hash_start(crypto->user) || crypto->hash_update(crypto->user, bytes, size) ||
           crypto->hash_finish(crypto->user, digest);
}

int blob_key_id(const blob_crypto *crypto, const uint8_t key[BLOB_KEY_SIZE],
                uint8_t digest[BLOB_HASH_SIZE]) {
    return blob_sha256(crypto, key, BLOB_KEY_SIZE, digest);
}

blob_release_status blob_release_verify(const blob_release *release, const blob_crypto *crypto,
                                        const uint8_t key[BLOB_KEY_SIZE]) {
    uint8_t digest[BLOB_HASH_SIZE];
    uint32_t end = release_needs_end(release);
    if (!release->key_id) return BLOB_RELEASE_E_UNSIGNED;
    if (blob_key_id(crypto, key, digest)) return BLOB_RELEASE_E_CRYPTO;
    if (memcmp(digest, release->key_id, BLOB_KEY_ID_SIZE) != 0) return BLOB_RELEASE_E_KEY;
    if (!crypto->verify || blob_sha256(crypto, release->bytes, end, digest)) {
        return BLOB_RELEASE_E_CRYPTO;
    }
    if (crypto->verify(crypto->user, key, digest, release->bytes + end)) {
        return BLOB_RELEASE_E_SIGNATURE;
    }
    return BLOB_RELEASE_OK;
}

int blob_release_same_text(const char *text, const uint8_t *bytes, uint32_t size) {
    for (; size; size--, text++, bytes++) {
        if (!*text || (uint8_t)*text != *bytes) return 0;
    }
    return !*text;
}

blob_release_status blob_release_is_for(const blob_release *release, const char *product,
                                        const char *partition) {
    const uint8_t *bytes = release->bytes, *names = bytes + AT_NAMES;
    uint32_t first = bytes[AT_PRODUCT_SIZE];
    if (!blob_release_same_text(product, names, first)) return BLOB_RELEASE_E_PRODUCT;
    if (!blob_release_same_text(partition, names + first, bytes[AT_PARTITION_SIZE])) {
        return BLOB_RELEASE_E_PARTITION;
    }
    return BLOB_RELEASE_OK;
}
