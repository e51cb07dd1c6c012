/* The thread that runs the fleet client. It has the lock for one bounded step at a time, and never
 * while it waits for the network. */
#include <psa/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blob_port.h"

#define KEEP_OPEN_MS 1000 /* a longer wait closes the connection */
#define WORK_MS 50        /* after so long the thread sleeps, so that idle tasks run too */
#define LINK_QUIET_MS 10000

#ifdef BLOB_CA_PATH
BLOB_EMBED(blob_ota_ca, BLOB_CA_PATH, ".byte 0\n");
#endif

static int get_random(void *user, uint8_t *to, uint32_t size) {
    (void)user;
    return psa_generate_random(to, size) != PSA_SUCCESS;
}

static blob_fleet fleet;
static blob_fleet_metric metrics[CONFIG_BLOB_METRICS];
static blob_fleet_config config = {.load = blob_port_load,
                                   .save = blob_port_save,
                                   .random = get_random,
                                   .range_size = CONFIG_BLOB_RANGE_SIZE,
                                   .metrics = metrics,
                                   .metric_count = CONFIG_BLOB_METRICS};
static int is_running, is_connected, gives_way;
static uint32_t link_spoke_at;
static char complaint[200];  /* the start of an error's body, for the log */
static char retry_after[10]; /* the start of that header. A date gives 0 seconds */

blob_status blob_ota_start_fleet(blob_receiver *receiver, const char *name, const char *serial) {
    blob_status status;
    config.receiver = receiver;
    config.name = name;
    config.serial_number = serial;
    config.enrolment_token = *CONFIG_BLOB_ENROLMENT_TOKEN ? CONFIG_BLOB_ENROLMENT_TOKEN : NULL;
    config.device_token = blob_ota_get_options()->device_token;
    config.attributes = blob_ota_get_options()->attributes;
    status = blob_fleet_init(&fleet, &config);
    if (status == BLOB_E_READ) {
        BLOB_LOG_ERROR("the device's token cannot be read. Check the partition for settings");
    } else if (status != BLOB_OK) {
        BLOB_LOG_ERROR("set %s", name ? "CONFIG_BLOB_ENROLMENT_TOKEN" : "CONFIG_BLOB_DEVICE_NAME");
    } else {
        status = blob_port_start_fleet();
    }
    is_running = status == BLOB_OK;
    return status;
}

blob_status blob_ota_activate(blob_receiver *receiver, uint32_t partition) {
    return is_running ? blob_fleet_activate(&fleet, partition) : blob_activate(receiver, partition);
}

blob_status blob_ota_measure(const char *name, float value) {
    blob_status status = BLOB_E_CONFIG;
    blob_port_lock();
    if (is_running) status = blob_fleet_measure(&fleet, 0, name, value);
    blob_port_unlock();
    return status;
}

void blob_ota_give_way(void) {
    gives_way = 1;
    link_spoke_at = blob_port_now_ms();
}

static void unlock_and_rest(void) {
    static uint32_t rested_at;
    blob_port_unlock();
    if (blob_port_now_ms() - rested_at < WORK_MS) return;
    blob_port_sleep(1);
    rested_at = blob_port_now_ms();
}

uint32_t blob_ota_body(uint32_t offset, uint8_t *to, uint32_t size) {
    blob_port_lock();
    size = blob_fleet_body(&fleet, offset, to, size);
    blob_port_unlock();
    return size;
}

int blob_ota_receive(int http_status, const uint8_t *bytes, uint32_t size) {
    blob_input input = {bytes, size, 0};
    blob_status status;
    if (http_status >= 300) {
        size_t length = strlen(complaint);
        for (; size && length < sizeof complaint - 1; size--, bytes++) {
            complaint[length++] = *bytes >= ' ' && *bytes <= '~' ? (char)*bytes : ' ';
        }
        return !size;
    }
    do {
        blob_port_lock();
        status = gives_way ? BLOB_OK : blob_fleet_receive(&fleet, http_status, &input);
        unlock_and_rest();
    } while (status == BLOB_BUSY);
    return status == BLOB_NEED_INPUT || !input.size;
}

void blob_ota_retry_after(const char *text, uint32_t size) {
    size_t length = strlen(retry_after);
    for (; size && length < sizeof retry_after - 1; size--) retry_after[length++] = *text++;
}

static void hang_up(void) {
    blob_port_hang_up();
    is_connected = 0;
}

static void make_request(const blob_fleet_request *request) {
    static int last_status = -1;
    char authorization[128], range[32];
    int status = 0;
    snprintf(authorization, sizeof authorization, "Bearer %s", request->token);
    snprintf(range, sizeof range, "bytes=%lu-%lu", (unsigned long)request->first,
             (unsigned long)request->last);
    memset(complaint, 0, sizeof complaint);
    memset(retry_after, 0, sizeof retry_after);
    if (!request->body_size && !request->first) BLOB_LOG_INFO("downloading an update");
    /* The server may have closed a connection that was kept. Any request may be made twice. */
    for (int tries = is_connected ? 2 : 1; tries && !status; tries--) {
        status = blob_port_request(request, authorization, request->body_size ? NULL : range);
        is_connected = 1;
        if (status / 100 != 2) hang_up();
    }
    if (status >= 300 && status != last_status) {
        BLOB_LOG_WARNING("%s: HTTP %d %s", request->path, status, complaint);
    } else if (!status && last_status) {
        BLOB_LOG_WARNING("no answer from %s; trying again", CONFIG_BLOB_SERVER);
    } else if (status / 100 == 2 && last_status / 100 != 2) {
        BLOB_LOG_INFO("connected to %s", CONFIG_BLOB_SERVER);
    }
    last_status = status;
    blob_port_lock();
    blob_fleet_end(&fleet, status, blob_port_now_ms());
    if (status == 429 || status == 503) {
        blob_fleet_retry_after(&fleet, (uint32_t)strtoul(retry_after, NULL, 10));
    }
    blob_port_unlock();
}

/* Once the link is quiet, the client starts afresh, as after a reset. */
static blob_status next(blob_fleet_request *request) {
    if (gives_way) {
        request->wait_ms = LINK_QUIET_MS;
        if (blob_port_now_ms() - link_spoke_at < LINK_QUIET_MS) return BLOB_OK;
        if (blob_fleet_init(&fleet, &config) != BLOB_OK) return BLOB_OK;
        gives_way = 0;
    }
    return blob_fleet_next(&fleet, blob_port_now_ms(), request);
}

void blob_ota_run_fleet(void) {
    for (;;) {
        blob_fleet_request request;
        blob_status status;
        blob_port_lock();
        status = next(&request);
        unlock_and_rest();
        if (status == BLOB_NEED_INPUT) make_request(&request);
        if (status != BLOB_OK) continue;
        if (request.wait_ms > KEEP_OPEN_MS) hang_up();
        blob_port_sleep(request.wait_ms);
    }
}
