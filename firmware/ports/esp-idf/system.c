/* ESP-IDF's partitions, lock, clock, chip id and NVS. */
#include "blob_esp_flash.h"
#include "blob_port.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "freertos/task.h"
#include "nvs_flash.h"
#ifndef CONFIG_IDF_TARGET_LINUX
#include "esp_mac.h"
#endif

#define NVS_SPACE "blob"
#define NVS_KEY "fleet"

blob_status blob_port_open_flash(blob_partition *partition, int needs_mapping) {
    static blob_esp_flash flash;
    const char *problem = blob_esp_flash_open(&flash, partition, needs_mapping);
    if (problem) BLOB_LOG_ERROR("%s", problem);
    return problem ? BLOB_E_CONFIG : BLOB_OK;
}

static SemaphoreHandle_t lock;

/* Before any task runs, so that tasks may take the lock while another is in blob_ota_start. */
__attribute__((constructor)) static void make_lock(void) {
    static StaticSemaphore_t memory;
    lock = xSemaphoreCreateRecursiveMutexStatic(&memory);
}

void blob_port_lock(void) { xSemaphoreTakeRecursive(lock, portMAX_DELAY); }

void blob_port_unlock(void) { xSemaphoreGiveRecursive(lock); }

uint32_t blob_port_now_ms(void) { return (uint32_t)xTaskGetTickCount() * portTICK_PERIOD_MS; }

void blob_port_sleep(uint32_t ms) { vTaskDelay(ms / portTICK_PERIOD_MS + 1); }

uint32_t blob_port_chip_id(uint8_t *to, uint32_t size) {
#ifdef CONFIG_IDF_TARGET_LINUX
    return 0;
#else
    return size >= 8 && esp_read_mac(to, ESP_MAC_BASE) == ESP_OK ? 6 : 0;
#endif
}

/* Starting NVS does nothing if the application has. */
int blob_port_load(void *user, uint8_t *to, uint32_t size) {
    nvs_handle_t space;
    size_t length = size;
    esp_err_t result = nvs_flash_init();
    if (result == ESP_OK) result = nvs_open(NVS_SPACE, NVS_READONLY, &space);
    if (result == ESP_OK) {
        result = nvs_get_blob(space, NVS_KEY, to, &length);
        nvs_close(space);
    }
    return result != ESP_OK && result != ESP_ERR_NVS_NOT_FOUND;
}

int blob_port_save(void *user, const uint8_t *from, uint32_t size) {
    nvs_handle_t space;
    int failed;
    if (nvs_open(NVS_SPACE, NVS_READWRITE, &space) != ESP_OK) return 1;
    failed = nvs_set_blob(space, NVS_KEY, from, size) != ESP_OK || nvs_commit(space) != ESP_OK;
    nvs_close(space);
    return failed;
}
