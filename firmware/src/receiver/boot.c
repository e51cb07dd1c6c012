/* Start-up: decides from each partition's record which model runs, and checks it first. */
#include "receiver_internal.h"

/* With one slot there is no old model to go back to, so a trial outlasts a few restarts. */
#define ONE_SLOT_TRIAL_BOOTS 8

static blob_status hash(blob_receiver *r, const blob_source_memory *source, uint32_t compared) {
    blob_status status;
    do {
        status = blob_hash_step(r, source, source->hash, compared);
    } while (status == BLOB_BUSY);
    return status;
}

/* A release lies right after its blob, or after the staged patch. */
static blob_status load_release(blob_receiver *r, const blob_partition_memory *p,
                                blob_source_memory *slot) {
    uint8_t *bytes = r->head.release;
    uint32_t at = p->record.blob_size[slot->index], size;
    TRY(blob_area_read(slot->area, at, bytes, BLOB_RELEASE_PREFIX));
    TRY(blob_release_size(bytes, &size));
    TRY(blob_area_read(slot->area, at, bytes, size));
    if (blob_crc32(0, bytes, size) != p->record.release_crc[slot->index]) return BLOB_E_HASH;
    TRY(blob_release_parse(&r->job.release, bytes, size));
    blob_note_release(r, slot);
    return BLOB_OK;
}

static blob_status check_slot(blob_receiver *r, blob_partition_memory *p,
                              blob_source_memory *slot) {
    TRY(load_release(r, p, slot));
    TRY(blob_check_signature(r));
    slot->key = r->job.key;
    TRY(blob_check_fit(r, p));
    if (has_one_slot(p) && slot->index == STAGED) { /* its bytes are checked on activation */
        return p->record.slot_state[STAGED] == SLOT_PENDING ? BLOB_OK : BLOB_E_HASH;
    }
    return hash(r, slot, BLOB_HASH_SIZE);
}

/* The slot in that state, if it passes every check. A failure is kept for the host, but not in
 * flash: the read may work, or the firmware suit the model, at the next boot. */
static blob_source_memory *usable_slot(blob_receiver *r, blob_partition_memory *p, uint32_t state) {
    blob_source_memory *slot;
    for (slot = p->sources; slot->area; slot++) {
        blob_status status;
        if (p->record.slot_state[slot->index] != state) continue;
        status = check_slot(r, p, slot);
        if (status == BLOB_OK) return slot;
        if (!p->fault) {
            p->fault = (uint8_t)status;
            p->faulty = slot;
        }
    }
    return NULL;
}

/* If the commit fails, the next boot finds the same record and decides the same. */
static void end_trial(blob_receiver *r, blob_partition_memory *p, uint8_t *state) {
    if (!has_one_slot(p) || ++p->record.trial_boots >= ONE_SLOT_TRIAL_BOOTS) {
        *state = SLOT_DROPPED;
        p->record.reason = BLOB_E_NOT_CONFIRMED;
    }
    (void)blob_settle(r, p);
}

NOT_INLINED static void open_slot(blob_receiver *r, blob_partition_memory *p,
                                  blob_source_memory *slot, uint32_t index) {
    uint8_t *state = &p->record.slot_state[index];
    slot->index = (uint16_t)index;
    slot->area = &p->layout->slots[index];
    if (has_one_slot(p) && index == STAGED) slot->area = &p->layout->staging;
    slot->data = blob_area_mapped(slot->area);
    if (*state == SLOT_TRIAL) end_trial(r, p, state);
    if (*state != SLOT_EMPTY) (void)load_release(r, p, slot);
}

static blob_status boot_partition(blob_receiver *r, blob_partition_memory *p) {
    blob_source_memory *builtin = &p->sources[BLOB_SOURCE_BUILTIN];
    builtin->index = BLOB_SOURCE_BUILTIN;
    builtin->size = p->layout->builtin_size;
    builtin->data = p->layout->builtin;
    TRY(hash(r, builtin, 0));
    blob_copy(builtin->hash, r->spare, BLOB_HASH_SIZE);
    blob_load_record(r, p);
    blob_match_floors(r, &p->record);
    open_slot(r, p, &p->sources[0], 0);
    open_slot(r, p, &p->sources[1], 1);
    p->confirmed = usable_slot(r, p, SLOT_CONFIRMED);
    if (!p->confirmed) p->confirmed = usable_slot(r, p, SLOT_PREVIOUS);
    p->active = p->confirmed;
    if (!p->confirmed) blob_fall_back(p);
    if (has_one_slot(p) && usable_slot(r, p, SLOT_TRIAL)) p->active = p->sources;
    p->pending = usable_slot(r, p, SLOT_PENDING);
    return BLOB_OK;
}

blob_status blob_init(blob_receiver *r, const blob_config *config) {
    blob_partition_memory *p;
    uint32_t i;
    memset(r, 0, sizeof *r);
    r->config = config;
    TRY(blob_check_layout(r));
    for (i = 0; i < BLOB_KEYS; i++) {
        if (!config->keys[i]) continue;
        if (blob_key_id(config->crypto, config->keys[i], r->spare)) return BLOB_RELEASE_E_CRYPTO;
        blob_copy(r->key_ids[i], r->spare, BLOB_KEY_ID_SIZE);
    }
    for (i = 0; (p = blob_partition_at(r, i)) != NULL; i++) {
        memset(p, 0, sizeof *p);
        p->layout = &config->partitions[i];
        TRY(boot_partition(r, p));
    }
    for (i = 0; BLOB_WITH_ONE_SLOT && i < config->partition_count; i++) {
        if (config->memory[i].record.journal.stage == PASS_APPLY) (void)blob_activate(r, i);
    }
    return BLOB_OK;
}
