/* The receiver's cryptography from BearSSL, which needs no heap. Include this in one file:
 *
 *     static blob_bearssl bearssl;
 *     blob_bearssl_init(&bearssl);    then give the receiver bearssl.crypto
 */
#ifndef BLOB_BEARSSL_H
#define BLOB_BEARSSL_H

#ifdef ARDUINO
#include <bearssl/bearssl.h>
#else
#include <bearssl.h>
#endif

#include "blob_crypto.h"

typedef struct {
    blob_crypto crypto;
    br_sha256_context hash;
} blob_bearssl;

static inline int blob_bearssl_start(void *user) {
    br_sha256_init(&((blob_bearssl *)user)->hash);
    return 0;
}

static inline int blob_bearssl_update(void *user, const uint8_t *bytes, uint32_t size) {
    br_sha256_update(&((blob_bearssl *)user)->hash, bytes, size);
    return 0;
}

static inline int blob_bearssl_finish(void *user, uint8_t digest[BLOB_HASH_SIZE]) {
    br_sha256_out(&((blob_bearssl *)user)->hash, digest);
    return 0;
}

static inline int blob_bearssl_verify(void *user, const uint8_t key[BLOB_KEY_SIZE],
                                      const uint8_t digest[BLOB_HASH_SIZE],
                                      const uint8_t signature[BLOB_SIGNATURE_SIZE]) {
    br_ec_public_key public_key;
    (void)user;
    public_key.curve = BR_EC_secp256r1;
    public_key.q = (unsigned char *)(uintptr_t)key; /* BearSSL only reads it */
    public_key.qlen = BLOB_KEY_SIZE;
    return br_ecdsa_i31_vrfy_raw(&br_ec_p256_m31, digest, BLOB_HASH_SIZE, &public_key, signature,
                                 BLOB_SIGNATURE_SIZE) != 1;
}

/* For blob_decryption_init. It uses BearSSL's constant-time AES. */
static inline int blob_bearssl_decrypt(void *user, const uint8_t key[BLOB_SECRET_SIZE],
                                       const uint8_t nonce[BLOB_NONCE_SIZE],
                                       const uint8_t *associated, uint32_t associated_size,
                                       uint8_t *bytes, uint32_t size) {
    br_aes_ct_ctr_keys aes;
    br_gcm_context gcm;
    (void)user;
    br_aes_ct_ctr_init(&aes, key, BLOB_SECRET_SIZE);
    br_gcm_init(&gcm, &aes.vtable, br_ghash_ctmul32);
    br_gcm_reset(&gcm, nonce, BLOB_NONCE_SIZE);
    br_gcm_aad_inject(&gcm, associated, associated_size);
    br_gcm_flip(&gcm);
    br_gcm_run(&gcm, 0, bytes, size);
    return br_gcm_check_tag(&gcm, bytes + size) != 1;
}

static inline void blob_bearssl_init(blob_bearssl *adapter) {
    adapter->crypto.hash_start = blob_bearssl_start;
    adapter->crypto.hash_update = blob_bearssl_update;
    adapter->crypto.hash_finish = blob_bearssl_finish;
    adapter->crypto.verify = blob_bearssl_verify;
    adapter->crypto.user = adapter;
}

#endif
