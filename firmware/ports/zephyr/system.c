/* Zephyr's lock, clock, chip id and settings. */
#define BLOB_OWNS_LOG
#include <zephyr/drivers/hwinfo.h>
#include <zephyr/settings/settings.h>

#include "blob_port.h"

#define SETTING "blob/fleet"

static K_MUTEX_DEFINE(lock);

void blob_port_lock(void) { k_mutex_lock(&lock, K_FOREVER); }

void blob_port_unlock(void) { k_mutex_unlock(&lock); }

uint32_t blob_port_now_ms(void) { return k_uptime_get_32(); }

void blob_port_sleep(uint32_t ms) { k_msleep((int32_t)ms); }

uint32_t blob_port_chip_id(uint8_t *to, uint32_t size) {
    ssize_t length = IS_ENABLED(CONFIG_HWINFO) ? hwinfo_get_device_id(to, size) : 0;
    return length > 0 ? (uint32_t)length : 0;
}

#ifdef CONFIG_BLOB_FLEET
int blob_port_load(void *user, uint8_t *to, uint32_t size) {
    ssize_t length = settings_subsys_init();
    if (length == 0) length = settings_load_one(SETTING, to, size);
    return length < 0 && length != -ENOENT;
}

int blob_port_save(void *user, const uint8_t *from, uint32_t size) {
    return settings_save_one(SETTING, from, size);
}
#endif
