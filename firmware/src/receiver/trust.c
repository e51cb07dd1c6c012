/* Whose releases the device takes: its keys, their sequence floors, and their retirement. */
#include "receiver_internal.h"

/* New firmware may reorder or replace the keys. A floor follows its key, and that of a key which
 * is gone stays until a new key needs its place. */
void blob_match_floors(const blob_receiver *r, blob_record *record) {
    const uint8_t *const *keys = r->config->keys;
    blob_floor stored[BLOB_KEYS];
    uint32_t key;
    blob_copy(stored, record->floors, sizeof stored);
    for (key = 0; key < BLOB_KEYS; key++) {
        blob_floor *floor = &record->floors[key];
        const uint8_t *id = r->key_ids[key];
        if (!keys[key] || memcmp(stored[key].key_id, id, BLOB_KEY_ID_SIZE) == 0) continue;
        if (memcmp(stored[!key].key_id, id, BLOB_KEY_ID_SIZE) == 0) {
            blob_copy(floor, &stored[!key], sizeof *floor);
            if (!keys[!key]) blob_copy(&record->floors[!key], &stored[key], sizeof *floor);
        } else {
            memset(floor, 0, sizeof *floor);
            blob_copy(floor->key_id, id, BLOB_KEY_ID_SIZE);
        }
    }
}

/* A key that is retired in one partition is retired in all. */
int blob_is_retired(const blob_receiver *r, uint32_t key) {
    uint32_t i;
    for (i = 0; i < r->config->partition_count; i++) {
        if (r->config->memory[i].record.floors[key].retired) return 1;
    }
    return 0;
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
