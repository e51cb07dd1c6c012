/* A device for tests: the receiver, BearSSL and the NOR model, with a layout to suit a geometry. */
#ifndef RIG_H
#define RIG_H

#include "blob_decryption.h"
#include "blob_report.h"
#include "nor.h"

#define RIG_PARTITIONS 2

typedef struct {
    const uint8_t *bytes;
    uint32_t size;
} rig_bytes;

/* Tests may change the configuration, and the chip's faults, between calls. */
typedef struct {
    nor chip;
    blob_config config;
    blob_partition partitions[RIG_PARTITIONS]; /* "model" and "second" */
    blob_receiver *receiver;
    uint32_t piece;     /* the most bytes that a transport brings at once */
    uint32_t furthest;  /* the highest offset that any transfer reached */
    uint32_t resent;    /* bytes below `furthest` that the last transfer had to send */
    uint32_t most_work; /* the most writes and erases in one step */
    const uint8_t *secret;
    uint8_t *saved;
} rig;

/* The slots, and staging, hold `room` bytes. The device takes unsigned releases. */
rig *rig_open(const char *geometry, uint32_t slots, uint32_t room, uint32_t partitions);
void rig_close(rig *device);

/* From the next boot on, the device takes only updates that are encrypted for this key. */
void rig_decrypt(rig *device, const uint8_t key[BLOB_SECRET_SIZE]);

/* Restores the power, fills all RAM with rubbish, and calls blob_init. */
blob_status rig_boot(rig *device);

/* Steps, without input, until the receiver is not busy. */
blob_status rig_finish(rig *device);

/* Begins an update and feeds it, seeking as asked, until it ends or the bytes do. */
blob_status rig_send(rig *device, const uint8_t *update, uint32_t size);

/* Sends, activates and confirms. */
blob_status rig_install(rig *device, const uint8_t *update, uint32_t size);

/* Whether mapped flash steadily holds exactly these bytes at `at`. */
int rig_holds(rig *device, const uint8_t *at, const uint8_t *bytes, uint32_t size);

void rig_save(rig *device); /* the flash, with its torn cells */
void rig_restore(rig *device);

#endif
