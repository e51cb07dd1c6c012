/* The receiver's cryptography from PSA Crypto, as in Mbed TLS. Include this in one file:
 *
 *     static blob_psa psa;
 *     blob_psa_init(&psa);    then give the receiver psa.crypto
 *
 * The library must be built with SHA-256, ECDSA and secp256r1 public keys, and for
 * blob_psa_decrypt also with AES and GCM.
 */
#ifndef BLOB_PSA_H
#define BLOB_PSA_H

#include <psa/crypto.h>

#include "blob_crypto.h"

typedef struct {
    blob_crypto crypto;
    psa_hash_operation_t hash;
} blob_psa;

static inline int blob_psa_start(void *user) {
    psa_hash_operation_t *hash = &((blob_psa *)user)->hash;
    return psa_hash_abort(hash) || psa_hash_setup(hash, PSA_ALG_SHA_256);
}

static inline int blob_psa_update(void *user, const uint8_t *bytes, uint32_t size) {
    return psa_hash_update(&((blob_psa *)user)->hash, bytes, size) != PSA_SUCCESS;
}

static inline int blob_psa_finish(void *user, uint8_t digest[BLOB_HASH_SIZE]) {
    size_t size;
    return psa_hash_finish(&((blob_psa *)user)->hash, digest, BLOB_HASH_SIZE, &size) != PSA_SUCCESS;
}

/* The key is imported for each check, so that the receiver holds no key slot in between. */
static inline int blob_psa_verify(void *user, const uint8_t key[BLOB_KEY_SIZE],
                                  const uint8_t digest[BLOB_HASH_SIZE],
                                  const uint8_t signature[BLOB_SIGNATURE_SIZE]) {
    const psa_algorithm_t algorithm = PSA_ALG_ECDSA(PSA_ALG_SHA_256);
    psa_key_attributes_t attributes = psa_key_attributes_init();
    psa_key_id_t id;
    psa_status_t status;
    (void)user;
    psa_set_key_type(&attributes, PSA_KEY_TYPE_ECC_PUBLIC_KEY(PSA_ECC_FAMILY_SECP_R1));
    psa_set_key_usage_flags(&attributes, PSA_KEY_USAGE_VERIFY_HASH);
    psa_set_key_algorithm(&attributes, algorithm);
    if (psa_import_key(&attributes, key, BLOB_KEY_SIZE, &id) != PSA_SUCCESS) return 1;
    status = psa_verify_hash(id, algorithm, digest, BLOB_HASH_SIZE, signature, BLOB_SIGNATURE_SIZE);
    psa_destroy_key(id);
    return status != PSA_SUCCESS;
}

/* For blob_decryption_init. */
static inline int blob_psa_decrypt(void *user, const uint8_t key[BLOB_SECRET_SIZE],
                                   const uint8_t nonce[BLOB_NONCE_SIZE], const uint8_t *associated,
                                   uint32_t associated_size, uint8_t *bytes, uint32_t size) {
    psa_key_attributes_t attributes = psa_key_attributes_init();
    psa_key_id_t id;
    psa_status_t status;
    size_t made;
    (void)user;
    psa_set_key_type(&attributes, PSA_KEY_TYPE_AES);
    psa_set_key_usage_flags(&attributes, PSA_KEY_USAGE_DECRYPT);
    psa_set_key_algorithm(&attributes, PSA_ALG_GCM);
    if (psa_import_key(&attributes, key, BLOB_SECRET_SIZE, &id) != PSA_SUCCESS) return 1;
    status = psa_aead_decrypt(id, PSA_ALG_GCM, nonce, BLOB_NONCE_SIZE, associated, associated_size,
                              bytes, size + BLOB_MAC_SIZE, bytes, size, &made);
    psa_destroy_key(id);
    return status != PSA_SUCCESS;
}

/* Also starts the library, which is harmless if the firmware has. Returns 0 on success. */
static inline int blob_psa_init(blob_psa *adapter) {
    adapter->hash = psa_hash_operation_init();
    adapter->crypto.hash_start = blob_psa_start;
    adapter->crypto.hash_update = blob_psa_update;
    adapter->crypto.hash_finish = blob_psa_finish;
    adapter->crypto.verify = blob_psa_verify;
    adapter->crypto.user = adapter;
    return psa_crypto_init() != PSA_SUCCESS;
}

#endif
