/* Decides which request comes next.
 *
 * The client keeps no queue of events. The receiver's flash is the truth, and its report says all
 * that the service needs: what runs, what is pending or on trial, and what was dropped and why. So
 * the client only remembers the CRC of the last report that the service acknowledged, and polls at
 * once when the report differs. After a reset it has acknowledged nothing, so it tells everything;
 * the service repeats its offer, and the receiver says where the download goes on.
 */
#include "fleet_private.h"

#define FIRST_RANGE 1024u /* enough for the receiver to see that it can resume */
#define DEFAULT_RANGE 32768u
#define LONGEST_WAIT_SECONDS (1u << 20) /* 12 days, so that milliseconds fit in 31 bits */
#define LONGEST_RETRY_AFTER 3600u /* so that one wrong answer cannot silence a device for long */
#define MOST_DOUBLINGS 10
#define TRIAL_WATCH_MS 1000u

typedef char
    stored_is_as_stated[sizeof(((blob_fleet *)0)->stored) == BLOB_FLEET_STORED_SIZE ? 1 : -1];

blob_status blob_fleet_init(blob_fleet *fleet, const blob_fleet_config *config) {
    memset(fleet, 0, sizeof *fleet);
    fleet->config = config;
    if (!config->receiver || !config->load || !config->save || !config->random ||
        !(config->enrolment_token ? config->name : config->device_token) ||
        (config->metric_count && !config->metrics)) {
        return BLOB_E_CONFIG;
    }
    if (config->metrics) memset(config->metrics, 0, config->metric_count * sizeof *config->metrics);
    if (config->load(config->user, (uint8_t *)&fleet->stored, sizeof fleet->stored)) {
        return BLOB_E_READ;
    }
    fleet->stored.token[BLOB_FLEET_TOKEN_MAX - 1] = 0;
    return BLOB_OK;
}

void blob_fleet_wait(blob_fleet *fleet, uint32_t now_ms, uint32_t seconds) {
    uint8_t jitter = 128;
    (void)fleet->config->random(fleet->config->user, &jitter, 1);
    if (seconds > LONGEST_WAIT_SECONDS) seconds = LONGEST_WAIT_SECONDS;
    fleet->since = now_ms;
    fleet->wait_ms = (seconds ? seconds : 1) * (872u + jitter); /* within 13% */
    fleet->backing_off = 0;
}

void blob_fleet_back_off(blob_fleet *fleet, uint32_t now_ms) {
    blob_fleet_wait(fleet, now_ms, 1u << fleet->failures);
    if (fleet->failures < MOST_DOUBLINGS) fleet->failures++;
    fleet->backing_off = 1;
}

void blob_fleet_retry_after(blob_fleet *fleet, uint32_t seconds) {
    fleet->wait_ms += 1000 * (seconds < LONGEST_RETRY_AFTER ? seconds : LONGEST_RETRY_AFTER);
}

int blob_fleet_has_offered(const blob_fleet *fleet, uint32_t partition) {
    blob_report report;
    blob_describe(fleet->config->receiver, partition, &report);
    return report.pending &&
           !memcmp(report.pending, fleet->stored.offered, sizeof fleet->stored.offered);
}

blob_status blob_fleet_activate(blob_fleet *fleet, uint32_t partition) {
    if (blob_fleet_has_offered(fleet, partition) && !blob_fleet_is_told(fleet)) {
        return BLOB_E_NO_PENDING;
    }
    return blob_activate(fleet->config->receiver, partition);
}

/* Notes what became of the download, once the receiver wants no more of it. */
static void follow_download(blob_fleet *fleet, blob_status status) {
    fleet->offset = blob_offset(fleet->config->receiver);
    if (status == BLOB_NEED_INPUT) {
        if (fleet->offset < fleet->update_size) return;
        status = BLOB_E_PATCH;
    }
    fleet->downloading = 0;
    /* These say nothing against the update, so it is simply tried again after the next poll. */
    fleet->has_progress = status != BLOB_E_IN_TRIAL && status != BLOB_E_HELD &&
                          status != BLOB_E_APPLYING && status != BLOB_E_INTERRUPTED;
    fleet->outcome = (uint8_t)status;
}

/* Opens the next local area whose content the service does not have. */
static int find_trained(blob_fleet *fleet) {
#if BLOB_WITH_LOCAL
    if (!(receiver_config(fleet)->allow & BLOB_ALLOW_PULL)) return 0;
    for (; fleet->next_local < BLOB_FLEET_TRAINED; fleet->next_local++) {
        uint32_t partition = fleet->next_local;
        if (!(fleet->refused_locals >> partition & 1) &&
            blob_local_open(fleet->config->receiver, partition, &fleet->local) == BLOB_OK &&
            fleet->local.crc != fleet->stored.trained[partition]) {
            return 1;
        }
    }
#endif
    (void)fleet;
    return 0;
}

static const char *own_token(const blob_fleet *fleet) {
    return fleet->stored.token[0] ? fleet->stored.token : fleet->config->device_token;
}

static int is_due(const blob_fleet *fleet, uint32_t now_ms) {
    return now_ms - fleet->since >= fleet->wait_ms;
}

/* Updates come before trained weights, and telling comes before both. */
static uint8_t choose(blob_fleet *fleet, uint32_t now_ms) {
    if (fleet->must_enrol || !own_token(fleet)) return ASKING_ENROL;
    if (is_due(fleet, now_ms) || fleet->has_progress || !blob_fleet_is_told(fleet)) {
        return ASKING_POLL;
    }
    if (fleet->downloading) return ASKING_DOWNLOAD;
    return find_trained(fleet) ? ASKING_TRAINED : ASKING_NOTHING;
}

/* The secret is stored before it is sent, so that a lost answer can be asked for again. */
static int store(blob_fleet *fleet) {
    const blob_fleet_config *config = fleet->config;
    if (fleet->asking == ASKING_ENROL && !fleet->stored.has_secret) {
        if (config->random(config->user, fleet->stored.secret, sizeof fleet->stored.secret)) {
            return 0;
        }
        fleet->stored.has_secret = fleet->unsaved = 1;
    }
    if (fleet->unsaved &&
        config->save(config->user, (uint8_t *)&fleet->stored, sizeof fleet->stored)) {
        return 0;
    }
    fleet->unsaved = 0;
    return 1;
}

/* The application may end a trial at any time, and the service should hear of that soon. */
static uint32_t time_to_wait(const blob_fleet *fleet, uint32_t now_ms) {
    uint32_t left = fleet->wait_ms - (now_ms - fleet->since), partition = 0;
    blob_report report;
    while (left > TRIAL_WATCH_MS && !blob_describe(fleet->config->receiver, partition++, &report)) {
        if (report.pending || report.trial) return TRIAL_WATCH_MS;
    }
    return left;
}

static void ask_for_range(const blob_fleet *fleet, blob_fleet_request *request) {
    uint32_t size = fleet->config->range_size ? fleet->config->range_size : DEFAULT_RANGE;
    if (!fleet->offset && size > FIRST_RANGE) size = FIRST_RANGE;
    if (size > fleet->update_size - fleet->offset) size = fleet->update_size - fleet->offset;
    request->path = fleet->path;
    request->first = fleet->offset;
    request->last = fleet->offset + size - 1;
}

blob_status blob_fleet_next(blob_fleet *fleet, uint32_t now_ms, blob_fleet_request *request) {
    static const char *const paths[] = {"/v1/d/bin/enrol", "/v1/d/bin/poll", "/v1/d/bin/trained"};
    blob_status status = blob_step(fleet->config->receiver, NULL);
    memset(request, 0, sizeof *request);
    if (status == BLOB_BUSY) return status;
    if (fleet->downloading) follow_download(fleet, status);
    fleet->asking = ASKING_NOTHING;
    if (!fleet->backing_off || is_due(fleet, now_ms)) {
        fleet->asking = choose(fleet, now_ms);
        if (!store(fleet)) {
            fleet->asking = ASKING_NOTHING;
            blob_fleet_back_off(fleet, now_ms);
        }
    }
    if (fleet->asking == ASKING_NOTHING) {
        request->wait_ms = time_to_wait(fleet, now_ms);
        return BLOB_OK;
    }
    fleet->received = 0;
    request->token =
        fleet->asking == ASKING_ENROL ? fleet->config->enrolment_token : own_token(fleet);
    if (fleet->asking == ASKING_DOWNLOAD) {
        ask_for_range(fleet, request);
    } else {
        request->path = paths[fleet->asking - ASKING_ENROL];
        request->body_size = blob_fleet_note_body(fleet);
    }
    return BLOB_NEED_INPUT;
}
