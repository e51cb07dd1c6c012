/* Sets up the receiver from Kconfig: one partition, with PSA Crypto. */
#include <stdio.h>
#include <string.h>

#include "blob_decryption.h"
#include "blob_port.h"
#include "blob_psa.h"
#include "blob_view.h"

#if __has_include("blob_keys.h")
#include "blob_keys.h"
#ifdef CONFIG_BLOB_ALLOW_UNSIGNED
#error "A device that has keys takes only signed updates. Turn CONFIG_BLOB_ALLOW_UNSIGNED off."
#endif
#elif defined(CONFIG_BLOB_ALLOW_UNSIGNED)
#define BLOB_TRUSTED_KEYS \
    { NULL }
#else
#error "No key is trusted. Run `blobtool sources` again with --trust NAME.pub."
#endif

#if __has_include("blob_decryption_key.h")
#include "blob_decryption_key.h"
#ifndef CONFIG_BLOB_ENCRYPTED
#error "`blobtool sources --decrypt` wrote a key, so set CONFIG_BLOB_ENCRYPTED=y."
#endif
#else
#define BLOB_DECRYPTION_KEY NULL
#endif

#ifdef BLOB_BUILTIN_PATH
BLOB_EMBED(blob_ota_builtin, BLOB_BUILTIN_PATH, "");
extern const uint8_t blob_ota_builtin[], blob_ota_builtin_end[];
#endif

static const uint32_t allowed = 0
#ifdef CONFIG_BLOB_ALLOW_UNSIGNED
                                | BLOB_ALLOW_UNSIGNED
#endif
#ifdef CONFIG_BLOB_ALLOW_READ
                                | BLOB_ALLOW_READ
#endif
#ifdef CONFIG_BLOB_ALLOW_PULL
                                | BLOB_ALLOW_PULL
#endif
    ;

static blob_receiver receiver, *started;
static blob_ota_options options;
static blob_partition partition = {.name = CONFIG_BLOB_PARTITION};
static blob_partition_memory memory;
static blob_psa psa;
static uint32_t buffer[1024 / 4]; /* two of the largest write unit */
static blob_config config = {.product = CONFIG_BLOB_PRODUCT,
                             .partitions = &partition,
                             .memory = &memory,
                             .partition_count = 1,
                             .crypto = &psa.crypto,
                             .keys = BLOB_TRUSTED_KEYS,
                             .buffer = buffer,
                             .buffer_size = sizeof buffer};

const blob_ota_options *blob_ota_get_options(void) { return &options; }

blob_receiver *blob_ota_lock(void) {
    blob_port_lock();
    return started;
}

void blob_ota_unlock(void) { blob_port_unlock(); }

/* The product and the chip's number, or NULL. */
static const char *serial_number(void) {
    static char name[BLOB_PRODUCT_MAX + 34];
    uint8_t id[16];
    uint32_t size = blob_port_chip_id(id, sizeof id), i;
    snprintf(name, sizeof name, "%.32s-", CONFIG_BLOB_PRODUCT);
    for (i = 0; i < size; i++) snprintf(name + strlen(name), 3, "%02x", id[i]);
    return size ? name : NULL;
}

static const char *device_name(void) {
    if (options.name) return options.name;
    return *CONFIG_BLOB_DEVICE_NAME ? CONFIG_BLOB_DEVICE_NAME : serial_number();
}

static blob_status set_up_decryption(void) {
    const uint8_t *key = options.decryption_key ? options.decryption_key : BLOB_DECRYPTION_KEY;
#ifdef CONFIG_BLOB_ENCRYPTED
    static blob_decryption decryption;
    config.decryption = &decryption;
    if (key) return blob_decryption_init(&decryption, &psa.crypto, blob_psa_decrypt, key);
#else
    if (!key) return BLOB_OK;
#endif
    BLOB_LOG_ERROR("encrypted updates need both CONFIG_BLOB_ENCRYPTED and a key");
    return BLOB_E_CONFIG;
}

static blob_status set_up_builtin(void) {
#ifdef BLOB_BUILTIN_PATH
    blob_view view;
    partition.builtin = blob_ota_builtin;
    partition.builtin_size = (uint32_t)(blob_ota_builtin_end - blob_ota_builtin);
    if (blob_view_open(&view, partition.builtin, partition.builtin_size) != BLOB_VIEW_OK) {
        BLOB_LOG_ERROR("CONFIG_BLOB_BUILTIN is not a blob. Make one with `blobtool pack`");
        return BLOB_E_CONFIG;
    }
#endif
    return BLOB_OK;
}

static blob_status start_receiver(void) {
    blob_status status = blob_port_open_flash(&partition, !options.ram);
    if (status == BLOB_OK && blob_psa_init(&psa)) {
        BLOB_LOG_ERROR("PSA Crypto did not start. It needs a source of entropy");
        return BLOB_RELEASE_E_CRYPTO;
    }
    if (status == BLOB_OK) status = set_up_decryption();
    if (status == BLOB_OK) status = set_up_builtin();
    if (status != BLOB_OK) return status;
    if ((status = blob_init(&receiver, &config)) != BLOB_OK) {
        blob_ota_explain(&partition, status);
        return status;
    }
    while (blob_step(&receiver, NULL) == BLOB_BUSY) continue; /* one slot: finish an update */
    started = &receiver;
    return BLOB_OK;
}

blob_status blob_ota_start(const blob_runtime *runtime, const blob_expects *expects,
                           const blob_ota_options *given) {
    blob_status status = BLOB_E_CONFIG;
    if (!blob_ota_lock()) {
        if (given) options = *given;
        if (runtime) config.runtime = *runtime;
        if (expects) partition.expects = *expects;
        config.allow = allowed;
        status = start_receiver();
    }
#ifdef CONFIG_BLOB_LINK
    if (status == BLOB_OK) status = blob_port_start_link(&receiver, device_name());
#endif
#ifdef CONFIG_BLOB_FLEET
    if (status == BLOB_OK) status = blob_ota_start_fleet(&receiver, device_name(), serial_number());
#endif
    (void)device_name;
    blob_ota_unlock();
    return status;
}

#ifndef CONFIG_BLOB_FLEET
blob_status blob_ota_activate(blob_receiver *locked, uint32_t index) {
    return blob_activate(locked, index);
}

blob_status blob_ota_measure(const char *name, float value) {
    (void)name;
    (void)value;
    return BLOB_E_CONFIG;
}

void blob_ota_give_way(void) {}
#endif
