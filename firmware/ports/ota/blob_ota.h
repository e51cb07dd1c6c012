/* Model updates for a Zephyr or ESP-IDF application. blob_ota_start sets up the receiver from
 * Kconfig and the flash partitions, and takes updates in a thread of its own.
 *
 * That thread writes flash only while it has the lock. So hold the lock during an inference, and
 * whenever you call the receiver.
 *
 * Add a flash partition blob_local to keep weights that were trained on the device. To update one
 * slot in place, give blob_staging and blob_scratch instead of blob_slot1. These ports hold one
 * model. For several, set up the receiver yourself, as docs/porting.md shows.
 */
#ifndef BLOB_OTA_H
#define BLOB_OTA_H

#include "blob_receiver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What only the running firmware knows. Any field may be zero. All must outlive the receiver. */
typedef struct {
    const char *name;              /* instead of CONFIG_BLOB_DEVICE_NAME */
    const char *device_token;      /* one given at the factory, instead of enrolling */
    const char *attributes;        /* for choosing devices, such as "firmware=1.4\nregion=eu" */
    const uint8_t *decryption_key; /* 32 bytes, instead of `blobtool sources --decrypt` */
    void *ram; /* models run from a copy here: for flash that is not mapped. 16-byte aligned */
    uint32_t ram_size;
} blob_ota_options;

/* Call it once. The network need not be up. `options` may be NULL. A failure is also logged. */
blob_status blob_ota_start(const blob_runtime *runtime, const blob_expects *expects,
                           const blob_ota_options *options);

/* Gives the receiver, or NULL if it has not started. The lock can be taken again by its holder. */
blob_receiver *blob_ota_lock(void);
void blob_ota_unlock(void);

/* Use this instead of blob_activate: see blob_fleet_activate. */
blob_status blob_ota_activate(blob_receiver *receiver, uint32_t partition);

/* Adds a sample of how the running model does, for a rollout's guards: see blob_fleet_measure. */
blob_status blob_ota_measure(const char *name, float value);

const blob_ota_options *blob_ota_get_options(void);

#ifdef __cplusplus
}

/* Holds the lock until the end of its scope. blob::TfliteModel::update takes one. */
struct blob_ota_guard {
    blob_ota_guard() : receiver(blob_ota_lock()) {}
    ~blob_ota_guard() { blob_ota_unlock(); }
    blob_ota_guard(const blob_ota_guard &) = delete;
    blob_ota_guard &operator=(const blob_ota_guard &) = delete;

    blob_receiver *const receiver;
    blob_status (*const activate)(blob_receiver *, uint32_t) = blob_ota_activate;
    void *const ram = blob_ota_get_options()->ram;
    const uint32_t ram_size = blob_ota_get_options()->ram_size;
};
#endif

#endif
