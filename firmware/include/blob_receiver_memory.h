/* The receiver's private structs. They are here only so that firmware can allocate them.
 * Those that go to flash have no padding and are little-endian; see docs/formats/flash.md. */
#ifndef BLOB_RECEIVER_MEMORY_H
#define BLOB_RECEIVER_MEMORY_H

#include "blob_flash.h"
#include "blob_patch.h"
#include "blob_release.h"

#define BLOB_KEYS 2
#define BLOB_TAG_SIZE 8 /* the start of a hash, where it only tells trusted things apart */

typedef struct {
    uint8_t key_id[BLOB_KEY_ID_SIZE];
    uint8_t subject[BLOB_TAG_SIZE];
    uint32_t sequence;
    uint8_t raised, retired, reserved[2];
} blob_floor;

/* How far an update has come. */
typedef struct {
    uint8_t stage;
    uint8_t salvaged; /* scratch holds the start of the sector that `made` lies in */
    uint8_t has_decoder;
    uint8_t reserved;
    uint32_t patch_id;
    uint32_t made, taken, copied;
    uint32_t decoder_crc;
    uint8_t staged[BLOB_TAG_SIZE];
} blob_journal;

/* All that a partition remembers. The newest sound record in its state area is the truth. */
typedef struct {
    uint32_t magic, serial;
    uint32_t blob_size[2], release_crc[2];
    uint8_t slot_state[2];
    uint8_t reason, trial_boots;
    uint32_t detail;
    blob_floor floors[BLOB_KEYS];
    blob_journal journal;
    uint8_t local_half, turn;
    uint8_t repeat; /* the record before this one is whole, and says the same */
    uint8_t reserved[9];
    uint32_t crc;
} blob_record;

/* A slot, the staged update or the built-in model. */
typedef struct {
    uint8_t hash[BLOB_HASH_SIZE];
    uint32_t size; /* 0: it has no complete, recorded content */
    uint32_t sequence;
    const blob_area *area; /* NULL for the built-in model */
    const uint8_t *data;   /* where the CPU sees it */
    uint16_t holds;
    uint16_t key;   /* the index of its signer, or BLOB_KEYS */
    uint16_t index; /* its blob_source */
} blob_source_memory;

struct blob_partition;

typedef struct {
    uint8_t settled; /* `record` was written since boot, so it cannot be torn */
    uint8_t fault;   /* why boot passed over `faulty` */
    uint8_t tries;   /* at finishing a one-slot update, since boot */
    uint8_t newer;   /* the state area is in a newer format */
    const struct blob_partition *layout;
    blob_source_memory *confirmed, *active; /* they differ during a trial; any may be NULL */
    blob_source_memory *pending, *faulty;
    uint32_t bank;   /* the size of a bank of the state area */
    uint32_t at;     /* where `record` is in that area */
    uint32_t anchor; /* and the newest record that is known to follow a whole one */
    blob_record record;
    blob_source_memory sources[3]; /* by blob_source; with one slot, the second is the staged one */
} blob_partition_memory;

typedef struct {
    uint8_t magic[4], version, size;
    uint8_t patch[BLOB_TAG_SIZE];
    uint8_t target[BLOB_TAG_SIZE];
    uint8_t shift;
    uint8_t marks[33];
} blob_plan;

/* All that comes before a patch's body. */
typedef struct {
    uint8_t release[BLOB_RELEASE_MAX];
    blob_plan plan;
    blob_patch_header patch;
} blob_head;

typedef struct {
    uint8_t phase, pass, outcome, key;
    blob_release release;
    blob_partition_memory *partition;
    blob_source_memory *target, *base;
    const uint8_t *in; /* during a step, the bytes from `offset` on */
    uint32_t in_size;
    uint32_t offset;       /* in the update, of the next byte wanted */
    uint32_t body;         /* and of the patch's body */
    uint32_t cursor;       /* within the phase */
    uint32_t made, filled; /* bytes of the pass's output in flash, and after them in the buffer */
    uint32_t keepable;     /* no sector past this is kept */
    uint32_t copied;       /* one slot: bytes that have gone from scratch to the slot */
    uint32_t bank;         /* and the size of a bank of scratch */
    uint32_t erases;
} blob_job;

#endif
