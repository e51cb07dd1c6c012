/* Encrypted updates. Before blob_init:
 *
 *     static blob_decryption decryption;
 *     blob_decryption_init(&decryption, &psa.crypto, blob_psa_decrypt, key);
 *     config.decryption = &decryption;
 *
 * The receiver then takes only patches that are encrypted for this key, and authenticates each
 * piece before it decodes it. Transports feed it as before. Firmware that never calls
 * blob_decryption_init links neither this code nor AES. docs/formats/update.md has the bytes.
 */
#ifndef BLOB_DECRYPTION_H
#define BLOB_DECRYPTION_H

#include "blob_receiver.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BLOB_PIECE_SIZE 1024 /* plain bytes in each piece but the last */
#define BLOB_ENVELOPE_SIZE 30

/* Its fields are private. */
typedef struct blob_decryption {
    blob_status (*step)(blob_receiver *receiver, blob_input *input);
    blob_decrypt *decrypt;
    const uint8_t *key;
    uint32_t offset; /* in the encrypted update, of the next byte wanted */
    uint32_t number; /* of the piece in hand */
    uint32_t opened; /* its plain bytes, once they are authenticated; until then 0 */
    uint8_t key_id[BLOB_KEY_ID_SIZE];
    uint8_t associated[BLOB_ENVELOPE_SIZE + BLOB_HASH_SIZE]; /* then the release's hash */
    uint8_t piece[BLOB_PIECE_SIZE + BLOB_MAC_SIZE];
} blob_decryption;

/* `key` must outlive the receiver. Returns BLOB_OK, BLOB_E_CONFIG for a NULL, or
 * BLOB_RELEASE_E_CRYPTO. After a failure, blob_init refuses the configuration. */
blob_status blob_decryption_init(blob_decryption *decryption, const blob_crypto *crypto,
                                 blob_decrypt *decrypt, const uint8_t key[BLOB_SECRET_SIZE]);

#ifdef __cplusplus
}
#endif

#endif
