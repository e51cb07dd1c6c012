/* A release: the statement, signed or not, that one blob may run in one partition of one product.
 *
 * These functions decide from bytes alone. The receiver calls them, and keeps the sequence floors
 * and retired keys. Firmware only fills in blob_runtime and blob_expects.
 * docs/formats/release.md specifies the bytes and the rules.
 */
#ifndef BLOB_RELEASE_H
#define BLOB_RELEASE_H

#include <stdint.h>

#include "blob_crypto.h"

#ifdef __cplusplus
extern "C" {
#endif

#define BLOB_RELEASE_VERSION 1
#define BLOB_RELEASE_PREFIX 8 /* this many bytes tell a release's size */
#define BLOB_RELEASE_MAX 320  /* no release is longer, signature included */
#define BLOB_PRODUCT_MAX 32   /* bytes in a product's name */
#define BLOB_PARTITION_MAX 16 /* and in a partition's */
#define BLOB_KEY_ID_SIZE 8    /* a key's id is the start of the SHA-256 of its 65 bytes */

#define BLOB_ANY "*" /* as any text of blob_runtime or blob_expects: accept every value */

/* What the firmware can run. Fields that are left zero are not checked, but for the accelerator. */
typedef struct {
    const char *name;        /* such as "tflite-micro"; only reported to the host */
    const char *format;      /* "tflite", "circle", "onnx", "executorch" or "raw" */
    const char *operators;   /* such as "CONV_2D SOFTMAX ethos-u", parted by spaces or commas */
    const char *accelerator; /* such as "ethos-u55-128"; NULL: there is none */
    uint32_t arena;          /* bytes of working memory for a model */
} blob_runtime;

/* What the application expects of the model in one partition. All zero suits firmware that hands
 * a whole model to its runtime. Hashes are 16 or more hex digits, as `blobtool verify` shows. */
typedef struct {
    const char *interface_id; /* the model's key "interface"; NULL: it must have none */
    const char *io;           /* the hash of inputs and outputs; NULL: not checked */
    const char *graph;        /* the graph that is compiled in; NULL: no weights-only blobs */
    const char *quantization; /* that graph's; BLOB_ANY if scales are read from the blob's table */
    uint32_t arena;           /* if not 0, replaces the runtime's */
} blob_expects;

typedef enum {
    BLOB_RELEASE_OK = 0,
    BLOB_RELEASE_E_FOREIGN = 1, /* not a release */
    BLOB_RELEASE_E_NEWER = 2,   /* an unknown version, algorithm or action */
    BLOB_RELEASE_E_DAMAGED = 3, /* breaks the format */
    BLOB_RELEASE_E_UNSIGNED = 4,
    BLOB_RELEASE_E_KEY = 5, /* signed by another key */
    BLOB_RELEASE_E_SIGNATURE = 6,
    BLOB_RELEASE_E_CRYPTO = 7, /* a hash callback failed */
    BLOB_RELEASE_E_PRODUCT = 8,
    BLOB_RELEASE_E_PARTITION = 9,
    /* Unmet needs: the need's number plus 10. */
    BLOB_RELEASE_E_UNKNOWN_NEED = 10,
    BLOB_RELEASE_E_FORMAT = 11,
    BLOB_RELEASE_E_ACCELERATOR = 12,
    BLOB_RELEASE_E_INTERFACE = 13,
    BLOB_RELEASE_E_IO = 14,
    BLOB_RELEASE_E_GRAPH = 15,
    BLOB_RELEASE_E_QUANTIZATION = 16,
    BLOB_RELEASE_E_OPERATOR = 17,
    BLOB_RELEASE_E_ARENA = 18
} blob_release_status;

typedef enum {
    BLOB_ACTION_INSTALL = 0,   /* a patch follows the release */
    BLOB_ACTION_CLEAR = 1,     /* drop the partition's models */
    BLOB_ACTION_RETIRE_KEY = 2 /* never again trust the key whose id starts `subject` */
} blob_action;

/* A view of a release. It points into the bytes that were parsed. */
typedef struct {
    const uint8_t *bytes;
    const uint8_t *key_id;  /* BLOB_KEY_ID_SIZE bytes; NULL if unsigned */
    const uint8_t *subject; /* BLOB_HASH_SIZE bytes: the blob's hash, for an install */
    uint32_t blob_size;
    uint32_t sequence;
    uint16_t size; /* of the whole release */
    uint8_t action;
} blob_release;

/* Reads a release's size, at most BLOB_RELEASE_MAX, from its first bytes. */
blob_release_status blob_release_size(const uint8_t prefix[BLOB_RELEASE_PREFIX], uint32_t *size);

/* Parses the release that starts `bytes`. Whatever follows it is ignored. */
blob_release_status blob_release_parse(blob_release *release, const uint8_t *bytes, uint32_t size);

/* Checks the signature against one key. After E_KEY, try the next. */
blob_release_status blob_release_verify(const blob_release *release, const blob_crypto *crypto,
                                        const uint8_t key[BLOB_KEY_SIZE]);

/* Returns OK, E_PRODUCT or E_PARTITION. */
blob_release_status blob_release_is_for(const blob_release *release, const char *product,
                                        const char *partition);

/* Returns OK, or the unmet need with the lowest number. */
blob_release_status blob_release_check_needs(const blob_release *release,
                                             const blob_runtime *runtime,
                                             const blob_expects *expects);

/* Leaves the key's id in the first BLOB_KEY_ID_SIZE bytes of `digest`. Returns 0 on success. */
int blob_key_id(const blob_crypto *crypto, const uint8_t key[BLOB_KEY_SIZE],
                uint8_t digest[BLOB_HASH_SIZE]);

#ifdef __cplusplus
}
#endif

#endif
