/* The release's C and one crypto adapter, as a library for ctypes. */
#include "blob_release.h"

#ifdef WITH_PSA
#include "blob_psa.h"
static blob_psa adapter;
#define START blob_psa_init
#else
#include "blob_bearssl.h"
static blob_bearssl adapter;
#define START blob_bearssl_init
#endif

const blob_crypto *crypto(void) {
    if (!adapter.crypto.user) START(&adapter);
    return &adapter.crypto;
}

/* Hashes in pieces, after a hash that is left unfinished. */
int hash_in_pieces(const uint8_t *bytes, uint32_t size, uint32_t piece, uint8_t *digest) {
    const blob_crypto *c = crypto();
    int failed = c->hash_start(c->user) || c->hash_update(c->user, bytes, size / 2) ||
                 c->hash_start(c->user);
    for (; size; bytes += piece, size -= piece) {
        if (piece > size) piece = size;
        failed |= c->hash_update(c->user, bytes, piece);
    }
    return failed || c->hash_finish(c->user, digest);
}
