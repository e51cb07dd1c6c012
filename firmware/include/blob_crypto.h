/* The cryptography that the firmware lends to the receiver, which contains none of its own.
 *
 * adapters/ fills this in for PSA Crypto and for BearSSL. Every callback returns 0 on success.
 */
#ifndef BLOB_CRYPTO_H
#define BLOB_CRYPTO_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BLOB_HASH_SIZE 32      /* SHA-256 */
#define BLOB_KEY_SIZE 65       /* an uncompressed P-256 point: 0x04, x, y */
#define BLOB_SIGNATURE_SIZE 64 /* r, then s, each big-endian */
#define BLOB_SECRET_SIZE 32    /* an AES-256 key, for encrypted updates */
#define BLOB_NONCE_SIZE 12
#define BLOB_MAC_SIZE 16 /* GCM's authentication tag */

typedef struct {
    /* One SHA-256 runs at a time, and may stay open between the receiver's steps. hash_start
     * drops a hash that was never finished. */
    int (*hash_start)(void *user);
    int (*hash_update)(void *user, const uint8_t *bytes, uint32_t size);
    int (*hash_finish)(void *user, uint8_t digest[BLOB_HASH_SIZE]);
    /* ECDSA on P-256: 0 only if the signature is good. May be NULL on a device without keys. */
    int (*verify)(void *user, const uint8_t key[BLOB_KEY_SIZE],
                  const uint8_t digest[BLOB_HASH_SIZE],
                  const uint8_t signature[BLOB_SIGNATURE_SIZE]);
    void *user;
} blob_crypto;

/* AES-256-GCM, in place: `size` bytes, and then their tag. 0 only if the tag is good. `user` is
 * that of the blob_crypto. It is kept apart, so that only firmware which decrypts links AES. */
typedef int blob_decrypt(void *user, const uint8_t key[BLOB_SECRET_SIZE],
                         const uint8_t nonce[BLOB_NONCE_SIZE], const uint8_t *associated,
                         uint32_t associated_size, uint8_t *bytes, uint32_t size);

#ifdef __cplusplus
}
#endif

#endif
