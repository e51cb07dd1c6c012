/* Takes the service's answers. They are untrusted: a proxy or a captive portal may have written
 * them, and any may be cut short. Only the receiver's own checks decide what runs. */
#include "fleet_private.h"

enum { ANSWER_IDLE, ANSWER_OFFER, ANSWER_TOKEN, ANSWER_SEND_REPORT };

/* The words of an answer. */
enum { WORD_KIND, WORD_SECONDS, WORD_TOKEN, WORD_ATTEMPT = 2, WORD_SIZE, WORD_HASH, WORD_PATH = 6 };

enum {
    HTTP_OK = 200,
    HTTP_RANGE = 206,
    HTTP_BAD_TOKEN = 401,
    HTTP_CHANGED = 412,
    HTTP_SLOW_DOWN = 429
};

#define CRC_RESIDUE 0x2144df1cu /* the CRC-32 of any bytes that are followed by their own */

blob_status blob_fleet_receive(blob_fleet *fleet, int http_status, blob_input *input) {
    if (fleet->asking == ASKING_DOWNLOAD && http_status == HTTP_RANGE) {
        uint32_t size = input->size;
        blob_status status;
        input->offset = fleet->offset + fleet->received;
        status = blob_step(fleet->config->receiver, input);
        fleet->received += size - input->size;
        return status == BLOB_BUSY || (status == BLOB_NEED_INPUT && !input->size) ? status
                                                                                  : BLOB_OK;
    }
    if (http_status != HTTP_OK || input->size > sizeof fleet->answer - fleet->received) {
        return BLOB_OK;
    }
    for (; input->size; input->size--)
        ((uint8_t *)fleet->answer)[fleet->received++] = *input->bytes++;
    return BLOB_NEED_INPUT;
}

/* The answer's kind, or -1 if it is not whole. */
static int kind_of(const blob_fleet *fleet) {
    const uint8_t *bytes = (const uint8_t *)fleet->answer;
    if (fleet->received < 4 * WORD_TOKEN + FLEET_CRC_SIZE || bytes[0] != BLOB_FLEET_VERSION ||
        blob_crc32(0, bytes, fleet->received) != CRC_RESIDUE) {
        return -1;
    }
    return bytes[1];
}

/* Copies the text that starts at a word of the answer. It goes into an HTTP header, so it must
 * have no space or control character. */
static int take_text(const blob_fleet *fleet, uint32_t word, char *to, uint32_t room) {
    const uint8_t *text = (const uint8_t *)&fleet->answer[word];
    uint32_t length;
    for (length = 0; length < room && 4 * word + length + FLEET_CRC_SIZE < fleet->received;
         length++) {
        if (text[length] > ' ' && text[length] <= '~') continue;
        if (text[length] || !length) break;
        memcpy(to, text, length + 1);
        return 1;
    }
    return 0;
}

static int end_enrol(blob_fleet *fleet, int kind) {
    fleet->must_enrol = 0; /* if this failed, the old token may be good after all */
    if (kind != ANSWER_TOKEN ||
        !take_text(fleet, WORD_TOKEN, fleet->stored.token, sizeof fleet->stored.token)) {
        return 0;
    }
    fleet->stored.has_secret = fleet->told_crc = 0;
    fleet->unsaved = 1;
    return 1;
}

static int is_pending(const blob_fleet *fleet) {
    uint32_t partition = receiver_config(fleet)->partition_count;
    while (partition--) {
        if (blob_fleet_has_offered(fleet, partition)) return 1;
    }
    return 0;
}

/* Starts a download, unless this offer is under way or was just dealt with. */
static void take_offer(blob_fleet *fleet, int told_outcome) {
    const uint32_t *answer = fleet->answer;
    uint32_t offer =
        blob_crc32(0, &answer[WORD_ATTEMPT], fleet->received - 4 * WORD_ATTEMPT - FLEET_CRC_SIZE);
    if (offer == fleet->offer_crc && (fleet->downloading || told_outcome)) return;
    fleet->offer_crc = offer;
    if (memcmp(fleet->stored.offered, &answer[WORD_HASH], sizeof fleet->stored.offered)) {
        memcpy(fleet->stored.offered, &answer[WORD_HASH], sizeof fleet->stored.offered);
        fleet->unsaved = 1;
    }
    /* Each offer is announced once. If the next answer were another, that would never end. */
    fleet->has_progress = !fleet->downloading;
    fleet->attempt = answer[WORD_ATTEMPT];
    fleet->update_size = answer[WORD_SIZE];
    fleet->outcome = BLOB_NEED_INPUT;
    fleet->downloading = !is_pending(fleet) && blob_begin(fleet->config->receiver) == BLOB_OK;
    fleet->has_progress &= fleet->downloading;
}

static int end_poll(blob_fleet *fleet, int kind, uint32_t now_ms) {
    const blob_fleet_config *config = fleet->config;
    int told_outcome = fleet->has_progress;
    uint32_t i;
    if (kind == ANSWER_SEND_REPORT && !fleet->sends_report) {
        fleet->told_crc = 0;
        return 1;
    }
    if (kind < 0 || kind == ANSWER_SEND_REPORT ||
        (kind == ANSWER_OFFER && ((uint8_t)fleet->answer[WORD_PATH] != '/' ||
                                  !take_text(fleet, WORD_PATH, fleet->path, sizeof fleet->path)))) {
        return 0;
    }
    fleet->told_crc = fleet->report_crc;
    /* Now and then everything is told again, in case the service was restored from a backup. */
    if (!++fleet->idle_polls) fleet->told_crc = fleet->refused_locals = 0;
    fleet->has_progress = fleet->next_local = 0;
    for (i = 0; i < config->metric_count; i++) config->metrics[i].count = 0;
    blob_fleet_wait(fleet, now_ms, fleet->answer[WORD_SECONDS]);
    if (kind == ANSWER_OFFER) {
        take_offer(fleet, told_outcome);
    } else {
        fleet->downloading = fleet->failures = 0;
    }
    return 1;
}

/* Whatever happens here never holds up an update. Weights that the service refuses are not sent at
 * every poll, unless they only changed on their way. */
static void end_trained(blob_fleet *fleet, int kind, int http_status) {
    if (kind >= 0) {
        fleet->stored.trained[fleet->next_local] = fleet->local.crc;
        fleet->unsaved = 1;
    } else if (http_status > HTTP_OK && http_status < HTTP_SLOW_DOWN &&
               http_status != HTTP_CHANGED) {
        fleet->refused_locals |= (uint8_t)(1u << fleet->next_local);
    }
    fleet->next_local++;
}

void blob_fleet_end(blob_fleet *fleet, int http_status, uint32_t now_ms) {
    int asking = fleet->asking, worked = 1;
    int kind = http_status == HTTP_OK && asking != ASKING_DOWNLOAD ? kind_of(fleet) : -1;
    fleet->asking = ASKING_NOTHING;
    if (asking == ASKING_ENROL) {
        worked = end_enrol(fleet, kind);
    } else if (asking == ASKING_POLL) {
        fleet->must_enrol = http_status == HTTP_BAD_TOKEN && fleet->config->enrolment_token;
        worked = end_poll(fleet, kind, now_ms);
    } else if (asking == ASKING_TRAINED) {
        end_trained(fleet, kind, http_status);
    } else if (asking == ASKING_DOWNLOAD) {
        worked = http_status == HTTP_RANGE && fleet->received;
        if (worked) fleet->failures = 0;
    }
    if (!worked) blob_fleet_back_off(fleet, now_ms);
}
