/* Whose releases the device takes: its keys, their sequence floors, and their retirement. */
#include "receiver_internal.h"

/* Makes `floor` that of the key, and says whether it was stored as the `other`. */
static int follow_key(const uint8_t *id, blob_floor *floor, const blob_floor *other) {
    if (memcmp(floor->key_id, id, BLOB_KEY_ID_SIZE) == 0) return 0;
    memset(floor, 0, sizeof *floor);
    blob_copy(floor->key_id, id, BLOB_KEY_ID_SIZE);
    if (memcmp(other->key_id, id, BLOB_KEY_ID_SIZE)) return 0;
    blob_copy(floor, other, sizeof *floor);
    return 1;
}

/* New firmware may reorder or replace the keys. A floor follows its key, and that of a key which
 * is gone stays until a new key needs the room. */
void blob_match_floors(const blob_receiver *r, blob_record *record) {
    const uint8_t *const *keys = r->config->keys;
    blob_floor stored[BLOB_KEYS], *floors = record->floors;
    blob_copy(stored, floors, sizeof stored);
    if (keys[0] && follow_key(r->key_ids[0], &floors[0], &stored[1]) && !keys[1]) {
        blob_copy(&floors[1], &stored[0], sizeof *floors);
    }
    if (keys[1] && follow_key(r->key_ids[1], &floors[1], &stored[0]) && !keys[0]) {
        blob_copy(&floors[0], &stored[1], sizeof *floors);
    }
}

/* A key that is retired in one partition is retired in all. */
int blob_is_retired(const blob_receiver *r, uint32_t key) {
    const blob_partition_memory *p = r->config->memory;
    uint32_t left = r->config->partition_count;
    int retired = 0;
    for (; left; left--, p++) retired |= p->record.floors[key].retired;
    return retired;
}

blob_status blob_check_signature(blob_receiver *r) {
    const blob_config *config = r->config;
    blob_status status = r->job.release.key_id ? BLOB_RELEASE_E_KEY : BLOB_RELEASE_E_UNSIGNED;
    for (r->job.key = 0; r->job.key < BLOB_KEYS; r->job.key++) {
        const uint8_t *key = config->keys[r->job.key];
        if (key) status = (blob_status)blob_release_verify(&r->job.release, config->crypto, key);
        if (key && status != BLOB_RELEASE_E_KEY) return status;
    }
    return config->allow & BLOB_ALLOW_UNSIGNED ? BLOB_OK : status;
}

blob_status blob_check_fit(const blob_receiver *r, const blob_partition_memory *p) {
    const blob_release *release = &r->job.release;
    TRY(blob_release_is_for(release, r->config->product, p->layout->name));
    return (blob_status)blob_release_check_needs(release, &r->config->runtime, &p->layout->expects);
}

blob_status blob_check_floor(const blob_receiver *r, const blob_partition_memory *p,
                             const blob_source_memory *source) {
    const blob_floor *floor = &p->record.floors[source->key];
    if (source->key == BLOB_KEYS) return BLOB_OK;
    if (blob_is_retired(r, source->key)) return BLOB_E_RETIRED;
    if (!floor->raised || source->sequence > floor->sequence) return BLOB_OK;
    return source->sequence < floor->sequence || memcmp(source->hash, floor->subject, BLOB_TAG_SIZE)
               ? BLOB_E_SEQUENCE
               : BLOB_OK;
}

void blob_raise_floor(blob_record *record, const blob_source_memory *source) {
    blob_floor *floor = &record->floors[source->key];
    if (source->key == BLOB_KEYS || source->sequence < floor->sequence) return;
    floor->sequence = source->sequence;
    floor->raised = 1;
    blob_copy(floor->subject, source->hash, BLOB_TAG_SIZE);
}

void blob_note_release(const blob_receiver *r, blob_source_memory *source) {
    blob_copy(source->hash, r->job.release.subject, BLOB_HASH_SIZE);
    source->sequence = r->job.release.sequence;
    source->key = r->job.key;
    source->size = r->job.release.blob_size;
}
