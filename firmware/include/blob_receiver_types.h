/* What firmware gives to the receiver and gets from it. Include blob_receiver.h, not this. */
#ifndef BLOB_RECEIVER_TYPES_H
#define BLOB_RECEIVER_TYPES_H

#include "blob_flash.h"
#include "blob_receiver_memory.h"
#include "blob_status.h"

/* Define any of these as 0, for all of src/, to compile that feature out. No struct changes with
 * them. */
#ifndef BLOB_WITH_ONE_SLOT
#define BLOB_WITH_ONE_SLOT 1
#endif
#ifndef BLOB_WITH_RESUME /* an interrupted transfer goes on where it stopped */
#define BLOB_WITH_RESUME 1
#endif
#ifndef BLOB_WITH_KEEP /* sectors that the host marks unchanged are not rewritten */
#define BLOB_WITH_KEEP 1
#endif
#ifndef BLOB_WITH_LOCAL
#define BLOB_WITH_LOCAL 1
#endif
#ifndef BLOB_WITH_READ /* blob_read, and reading over the link: BLOB_ALLOW_READ and _PULL */
#define BLOB_WITH_READ 1
#endif
#ifndef BLOB_WITH_DECRYPTION /* config.decryption; see blob_decryption.h */
#define BLOB_WITH_DECRYPTION 1
#endif

#define BLOB_UPDATE_VERSION 1 /* of the plan, between an update's release and its patch */
#define BLOB_STATE_VERSION 1  /* of the records in flash */

#define BLOB_ALLOW_UNSIGNED 1u  /* check no signatures; only on a device without keys */
#define BLOB_ALLOW_READ 2u      /* a host may read the model back */
#define BLOB_ALLOW_PULL 4u      /* a host may read the local area */
#define BLOB_ALLOW_OVERWRITE 8u /* one slot: a full image too large to stage replaces the model */

/* A bank is 4 KiB or the area's largest sector, whichever is more. Where sectors are uneven,
 * `state`, `local`, and one slot's `slots[0]` and `scratch` must start at a multiple of their
 * largest sector. blob_init refuses a layout that breaks a rule, with a status that names it.
 *
 * An update writes seven records of 128 bytes to `state`. Each checkpoint, from which it can
 * resume, takes 4 KiB more. There is one for about every 8 KiB of patch, one for every 128 KiB of
 * blob if no sector is kept, and with one slot one for each changed bank. A bank that fails is
 * passed over. */
typedef struct blob_partition {
    const char *name;
    blob_area slots[2]; /* leave the second out for one slot; a release shares each with its blob */
    blob_area state;    /* three banks or more; four are safer, and more spread the wear */
    blob_area staging;  /* one slot: holds the whole patch */
    /* One slot: two banks or more, none smaller than a sector of the slot or of staging. A patch's
     * window can be this area less one bank, rounded down to a power of two.
     * Two slots: optional; one such bank lets a transfer resume inside a sector over 4 KiB. */
    blob_area scratch;
    blob_area local; /* optional: two equal halves of whole sectors */
    /* Optional: a blob in the firmware, 16-byte aligned. It runs when no slot has a usable model,
     * and can be the base of a delta. */
    const uint8_t *builtin;
    uint32_t builtin_size;
    blob_expects expects;
} blob_partition;

typedef struct {
    const char *product;
    const blob_partition *partitions;
    blob_partition_memory *memory; /* RAM: one for each partition */
    uint32_t partition_count;
    const blob_crypto *crypto;
    /* BLOB_KEY_SIZE bytes each, or NULL. The second is the spare: it alone can retire the first.
     * An anti-rollback floor follows its key if later firmware reorders them, and is forgotten once
     * another key replaces that one. Without keys, a device takes nothing unless
     * BLOB_ALLOW_UNSIGNED is set. */
    const uint8_t *keys[BLOB_KEYS];
    uint32_t allow; /* BLOB_ALLOW_... */
    blob_runtime runtime;
    uint32_t *buffer;     /* RAM: at least 64 bytes and two write units; 256 or 512 is good */
    uint32_t buffer_size; /* in bytes */
    /* NULL, or RAM that blob_decryption_init has filled in. Plain patches are then refused. */
    struct blob_decryption *decryption;
} blob_config;

typedef struct {
    const uint8_t *bytes;
    uint32_t size;
    uint32_t offset; /* of bytes[0] in the update */
} blob_input;

typedef enum {
    BLOB_SOURCE_SLOT_0 = 0,
    BLOB_SOURCE_SLOT_1 = 1,
    BLOB_SOURCE_BUILTIN = 2,
    BLOB_SOURCE_NONE = 3
} blob_source;

typedef struct {
    const uint8_t *data; /* in mapped flash, at the start of a sector; or see blob_copy_model */
    uint32_t size;
    const uint8_t *hash;
    uint8_t partition;
    uint8_t source; /* a blob_source */
    uint8_t trial;  /* 1: test it, then call blob_confirm or blob_revert */
} blob_model;

typedef struct {
    const uint8_t *id; /* BLOB_KEY_ID_SIZE bytes; NULL: no such key */
    uint32_t floor;
    uint8_t retired;
} blob_key_report;

/* Hashes point into the receiver's memory and are NULL where there is no such model.
 * blob_write_report sends the members as they lie, so new ones go at the end. */
typedef struct {
    const uint8_t *active;    /* what blob_hold gives */
    const uint8_t *confirmed; /* the same, but in a trial what a revert goes back to */
    const uint8_t *pending;
    const uint8_t *target; /* the complete blob that the next update overwrites */
    const uint8_t *builtin;
    const uint8_t *dropped; /* the model that `reason` is about, while it is known */
    uint32_t active_size, target_size;
    uint32_t sequence;  /* of the active model's release */
    uint32_t capacity;  /* the largest blob that fits with any release */
    uint32_t window;    /* one slot: the largest window of a patch; two slots: 0 */
    uint32_t staging;   /* one slot: the largest patch body that can be staged */
    uint32_t detail;    /* from blob_revert */
    blob_status reason; /* why a model was dropped or passed over at boot; else BLOB_OK */
    blob_key_report keys[BLOB_KEYS];
    uint8_t source; /* of the active model: a blob_source */
    uint8_t target_slot;
    uint8_t trial;    /* the active model is on trial */
    uint8_t updating; /* an update has started writing and has not finished */
    /* A full image of any size and window is taken: there are two slots, the one slot has no
     * usable model, or BLOB_ALLOW_OVERWRITE is set. */
    uint8_t direct;
} blob_report;

typedef struct {
    const void *bytes;
    uint32_t size;
} blob_piece;

typedef struct {
    const uint8_t *data; /* in mapped flash, 16-byte aligned; good until the next save */
    uint32_t size;
    uint32_t steps, samples;
    uint32_t crc;                 /* CRC-32 of the content, as zlib computes it */
    uint8_t base[BLOB_HASH_SIZE]; /* the model that was running when it was saved */
    uint8_t fits;                 /* that model is running now */
} blob_local;

/* Its fields are private, but a link may read `config`. */
typedef struct {
    blob_job job;
    const blob_config *config;
    uint8_t *output, *spare; /* the buffer's halves: one gathers output, and one is for any use */
    uint32_t chunk;          /* bytes in each */
    uint8_t key_ids[BLOB_KEYS][BLOB_KEY_ID_SIZE];
    blob_head head;
    union {
        blob_patch decoder;
        uint8_t header[BLOB_PATCH_HEADER_MAX];
    } patch;
} blob_receiver;

#endif
