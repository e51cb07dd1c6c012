/* Start-up: decides from each partition's record which model runs, and checks it first. */
#include "receiver_internal.h"

/* With one slot there is no old model to go back to, so a trial outlasts a few restarts. */
#define ONE_SLOT_TRIAL_BOOTS 8

static int is_staged(const blob_partition_memory *p, uint32_t slot) {
    return has_one_slot(p) && slot == STAGED;
}

/* A release lies right after its blob, or after the staged patch. */
static blob_status load_release(blob_receiver *r, blob_partition_memory *p, uint32_t slot) {
    const blob_area *area = is_staged(p, slot) ? &p->layout->staging : &p->layout->slots[slot];
    uint8_t *bytes = r->head.release;
    uint32_t at = p->record.blob_size[slot], size;
    TRY(blob_area_read(area, at, bytes, BLOB_RELEASE_PREFIX));
    TRY(blob_release_size(bytes, &size));
    TRY(blob_area_read(area, at, bytes, size));
    if (blob_crc32(0, bytes, size) != p->record.release_crc[slot]) return BLOB_E_HASH;
    TRY(blob_release_parse(&r->job.release, bytes, size));
    blob_note_release(r, &p->sources[slot]);
    return BLOB_OK;
}

static blob_status check_slot(blob_receiver *r, blob_partition_memory *p, uint32_t slot) {
    blob_source_memory *source = &p->sources[slot];
    blob_status status;
    TRY(load_release(r, p, slot));
    TRY(blob_check_signature(r));
    source->key = r->job.key;
    TRY(blob_check_fit(r, p));
    if (is_staged(p, slot)) { /* its bytes are checked when it is activated */
        return p->record.slot_state[slot] == SLOT_PENDING ? BLOB_OK : BLOB_E_HASH;
    }
    do {
        status = blob_area_hash_step(r, &p->layout->slots[slot], p->record.blob_size[slot]);
    } while (status == BLOB_BUSY);
    TRY(status);
    return memcmp(spare_half(r), source->hash, BLOB_HASH_SIZE) ? BLOB_E_HASH : BLOB_OK;
}

/* The slot in that state, if it passes every check. A failure is kept for the host, but not in
 * flash: the read may work, or the firmware suit the model, at the next boot. */
static uint8_t usable_slot(blob_receiver *r, blob_partition_memory *p, uint32_t state) {
    uint8_t slot;
    for (slot = 0; slot < 2; slot++) {
        blob_status status;
        if (p->record.slot_state[slot] != state) continue;
        status = check_slot(r, p, slot);
        if (status == BLOB_OK) return slot;
        if (!p->fault) {
            p->fault = (uint8_t)status;
            p->faulty = slot;
        }
    }
    return BLOB_SOURCE_NONE;
}

/* If the commit fails, the next boot finds the same record and decides the same. */
static void end_trial(blob_receiver *r, blob_partition_memory *p, uint32_t slot) {
    blob_record *record = &p->record;
    if (!has_one_slot(p) || ++record->trial_boots >= ONE_SLOT_TRIAL_BOOTS) {
        record->slot_state[slot] = SLOT_DROPPED;
        record->reason = BLOB_E_NOT_CONFIRMED;
    }
    (void)blob_commit(r, p, record, 0);
}

static blob_status hash_builtin(const blob_crypto *crypto, blob_partition_memory *p) {
    blob_source_memory *source = &p->sources[BLOB_SOURCE_BUILTIN];
    if (!p->layout->builtin) return BLOB_OK;
    source->known = 1;
    return crypto->hash_start(crypto->user) ||
                   crypto->hash_update(crypto->user, p->layout->builtin, p->layout->builtin_size) ||
                   crypto->hash_finish(crypto->user, source->hash)
               ? BLOB_RELEASE_E_CRYPTO
               : BLOB_OK;
}

static blob_status boot_partition(blob_receiver *r, blob_partition_memory *p) {
    uint32_t slot;
    TRY(hash_builtin(r->config->crypto, p));
    blob_load_record(r, p);
    blob_match_floors(r, &p->record);
    if (p->newer) p->fault = BLOB_E_STATE_NEWER;
    for (slot = 0; slot < 2; slot++) {
        if (p->record.slot_state[slot] == SLOT_TRIAL) end_trial(r, p, slot);
        if (p->record.slot_state[slot] != SLOT_EMPTY) (void)load_release(r, p, slot);
    }
    p->confirmed = usable_slot(r, p, SLOT_CONFIRMED);
    if (p->confirmed == BLOB_SOURCE_NONE) p->confirmed = usable_slot(r, p, SLOT_PREVIOUS);
    p->active = p->confirmed;
    if (p->confirmed == BLOB_SOURCE_NONE) blob_fall_back(p);
    if (has_one_slot(p) && usable_slot(r, p, SLOT_TRIAL) == 0) p->active = 0;
    p->pending = usable_slot(r, p, SLOT_PENDING);
    return BLOB_OK;
}

blob_status blob_init(blob_receiver *r, const blob_config *config) {
    uint32_t i;
    memset(r, 0, sizeof *r);
    r->config = config;
    TRY(blob_check_layout(r));
    for (i = 0; i < BLOB_KEYS; i++) {
        if (!config->keys[i]) continue;
        if (blob_key_id(config->crypto, config->keys[i], spare_half(r))) {
            return BLOB_RELEASE_E_CRYPTO;
        }
        memcpy(r->key_ids[i], spare_half(r), BLOB_KEY_ID_SIZE);
    }
    for (i = 0; i < config->partition_count; i++) {
        blob_partition_memory *p = &config->memory[i];
        memset(p, 0, sizeof *p);
        p->layout = &config->partitions[i];
        TRY(boot_partition(r, p));
    }
    for (i = 0; BLOB_WITH_ONE_SLOT && i < config->partition_count; i++) {
        if (config->memory[i].record.journal.stage == PASS_APPLY) (void)blob_activate(r, i);
    }
    return BLOB_OK;
}
