/* Carries the fleet client's requests with esp_http_client. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "blob_port.h"
#include "esp_http_client.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#if !defined(BLOB_HAS_CA) && defined(CONFIG_MBEDTLS_CERTIFICATE_BUNDLE)
#include "esp_crt_bundle.h"
#endif
#ifndef CONFIG_IDF_TARGET_LINUX
#include "esp_netif.h"
#endif

static esp_http_client_handle_t client; /* NULL between connections, which frees TLS's memory */
static char buffer[512];

static esp_err_t on_event(esp_http_client_event_t *event) {
    if (event->event_id == HTTP_EVENT_ON_HEADER && !strcasecmp(event->header_key, "Retry-After")) {
        blob_ota_retry_after(event->header_value, (uint32_t)strlen(event->header_value));
    }
    return ESP_OK;
}

static void dial(const char *url) {
    esp_http_client_config_t config = {.url = url,
                                       .event_handler = on_event,
                                       .timeout_ms = CONFIG_BLOB_TIMEOUT_SECONDS * 1000,
                                       .disable_auto_redirect = true};
#ifdef BLOB_HAS_CA
    /* Mbed TLS wants a PEM file with its zero, and a DER file, which starts with 0x30, without. */
    config.cert_pem = blob_ota_ca;
    config.cert_len = blob_ota_ca_end - blob_ota_ca - (blob_ota_ca[0] == 0x30);
#elif defined(CONFIG_MBEDTLS_CERTIFICATE_BUNDLE)
    config.crt_bundle_attach = esp_crt_bundle_attach;
#endif
    client = esp_http_client_init(&config);
}

void blob_port_hang_up(void) {
    if (client) esp_http_client_cleanup(client);
    client = NULL;
}

static int send_request(const blob_fleet_request *request, const char *authorization,
                        const char *range) {
    uint32_t sent = 0, size;
    esp_http_client_set_method(client, range ? HTTP_METHOD_GET : HTTP_METHOD_POST);
    esp_http_client_delete_header(client, range ? "Content-Type" : "Range");
    if (esp_http_client_set_header(client, "Authorization", authorization) ||
        esp_http_client_set_header(client, range ? "Range" : "Content-Type",
                                   range ? range : "application/octet-stream") ||
        esp_http_client_open(client, (int)request->body_size)) {
        return -1;
    }
    while (sent < request->body_size) {
        int taken;
        size = blob_ota_body(sent, (uint8_t *)buffer, sizeof buffer);
        if ((taken = esp_http_client_write(client, buffer, (int)size)) <= 0) return -1;
        sent += (uint32_t)taken;
    }
    return esp_http_client_fetch_headers(client) < 0 ? -1 : 0;
}

int blob_port_request(const blob_fleet_request *request, const char *authorization,
                      const char *range) {
    char url[sizeof CONFIG_BLOB_SERVER + BLOB_FLEET_PATH_MAX];
    int length = (int)strlen(CONFIG_BLOB_SERVER), status, size;
    if (CONFIG_BLOB_SERVER[length - 1] == '/') length--;
    snprintf(url, sizeof url, "%.*s%s", length, CONFIG_BLOB_SERVER, request->path);
    if (!client) dial(url);
    if (!client || esp_http_client_set_url(client, url) ||
        send_request(request, authorization, range)) {
        return 0;
    }
    status = esp_http_client_get_status_code(client);
    do {
        size = esp_http_client_read(client, buffer, sizeof buffer);
    } while (size > 0 && blob_ota_receive(status, (const uint8_t *)buffer, (uint32_t)size));
    if (size || !esp_http_client_is_complete_data_received(client)) blob_port_hang_up();
    return status;
}

static void run(void *unused) { blob_ota_run_fleet(); }

blob_status blob_port_start_fleet(void) {
#ifndef CONFIG_IDF_TARGET_LINUX
    /* lwIP aborts if it is used before this, and the application may start Wi-Fi later. */
    if (esp_netif_init() != ESP_OK) return BLOB_E_CONFIG;
#endif
    if (xTaskCreate(run, "blob", CONFIG_BLOB_FLEET_STACK_SIZE, NULL, tskIDLE_PRIORITY + 1, NULL) ==
        pdPASS) {
        return BLOB_OK;
    }
    BLOB_LOG_ERROR("there is no memory for the update task");
    return BLOB_E_BUFFER;
}
