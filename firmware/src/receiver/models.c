/* The application's side: holding a model, and its way from pending through trial to confirmed. */
#include "../release/release_layout.h"
#include "receiver_internal.h"

blob_partition_memory *blob_partition_at(const blob_receiver *r, uint32_t partition) {
    return partition < r->config->partition_count ? &r->config->memory[partition] : NULL;
}

/* A confirmed model that cannot run now is spared, since other firmware may run it. */
blob_source_memory *blob_target(const blob_partition_memory *p) {
    blob_source_memory *slots = (blob_source_memory *)p->sources;
    if (has_one_slot(p) || p->confirmed == slots + 1) return slots;
    return p->confirmed == slots || p->record.slot_state[0] == SLOT_CONFIRMED ? slots + 1 : slots;
}

void blob_fall_back(blob_partition_memory *p) {
    blob_source_memory *builtin = &p->sources[BLOB_SOURCE_BUILTIN];
    p->active = p->confirmed = builtin->size ? builtin : NULL;
}

blob_status blob_read(blob_receiver *r, uint32_t partition, uint32_t offset, uint8_t *to,
                      uint32_t size) {
    const blob_partition_memory *p = blob_partition_at(r, partition);
    if (!BLOB_WITH_READ || !(r->config->allow & BLOB_ALLOW_READ)) return BLOB_E_FORBIDDEN;
    if (!p) return BLOB_E_RANGE;
    return p->active ? blob_source_read(p->active, offset, to, size) : BLOB_E_NO_MODEL;
}

blob_status blob_hold(blob_receiver *r, uint32_t partition, blob_model *model) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    blob_source_memory *active;
    memset(model, 0, sizeof *model);
    if (!p) return BLOB_E_RANGE;
    active = p->active;
    if (!active || (is_applying(r) && r->job.target == active)) return BLOB_E_NO_MODEL;
    model->data = active->data;
    model->size = active->size;
    model->hash = active->hash;
    model->partition = (uint8_t)partition;
    model->source = (uint8_t)active->index;
    model->trial = active != p->confirmed;
    active->holds++;
    return BLOB_OK;
}

/* The hash is the first field of its source. */
static blob_source_memory *source_of(const blob_model *model) {
    return (blob_source_memory *)(uintptr_t)model->hash;
}

static int hash_is_open(const blob_receiver *r) {
    uint32_t phase = r->job.phase;
    if (phase == PHASE_WRITE) return in_pass(r, PASS_DRY);
    return phase > PHASE_HEADER && r->job.cursor;
}

blob_status blob_copy_model(blob_receiver *r, blob_model *model, void *ram, uint32_t size) {
    const blob_source_memory *source = source_of(model);
    uint8_t digest[BLOB_HASH_SIZE];
    if (!source) return BLOB_E_NO_MODEL;
    if (source->size > size) return BLOB_E_TOO_LARGE;
    if (hash_is_open(r)) return BLOB_BUSY;
    TRY(blob_source_read(source, 0, (uint8_t *)ram, source->size));
    if (blob_sha256(r->config->crypto, (uint8_t *)ram, source->size, digest)) {
        return BLOB_RELEASE_E_CRYPTO;
    }
    if (memcmp(digest, source->hash, BLOB_HASH_SIZE)) return BLOB_E_HASH;
    model->data = (const uint8_t *)ram;
    return BLOB_OK;
}

void blob_let_go(blob_receiver *r, blob_model *model) {
    blob_source_memory *source = source_of(model);
    (void)r;
    if (source && source->holds) source->holds--;
    memset(model, 0, sizeof *model);
}

/* The record changes in RAM even if the commit fails: the model must not run either way. */
NOT_INLINED static blob_status drop(blob_receiver *r, blob_partition_memory *p, blob_status reason,
                                    uint32_t detail) {
    p->record.slot_state[(p->pending ? p->pending : p->active)->index] = SLOT_DROPPED;
    p->record.reason = (uint8_t)reason;
    p->record.detail = detail;
    p->active = p->confirmed;
    p->pending = NULL;
    p->fault = 0;
    return blob_settle(r, p);
}

blob_status blob_activate(blob_receiver *r, uint32_t partition) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    blob_record next;
    blob_status refusal;
    if (!p) return BLOB_E_RANGE;
    if (!p->pending) return BLOB_E_NO_PENDING;
    /* The floor may have risen, or the key been retired, while the model waited. */
    refusal = blob_check_floor(r, p, p->pending);
    if (refusal != BLOB_OK && !(has_one_slot(p) && p->record.journal.stage == PASS_APPLY)) {
        (void)drop(r, p, refusal, 0);
        return refusal;
    }
    if (has_one_slot(p) && p->pending->index == STAGED) return blob_start_applying(r, p);
    next = p->record;
    next.slot_state[p->pending->index] = SLOT_TRIAL;
    TRY(blob_commit(r, p, &next));
    p->active = p->pending;
    p->pending = NULL;
    if (r->job.phase != PHASE_IDLE && r->job.partition == p) {
        r->job.phase = PHASE_IDLE;
        r->job.outcome = BLOB_E_IN_TRIAL;
    }
    return BLOB_OK;
}

blob_status blob_confirm(blob_receiver *r, uint32_t partition) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    blob_record next;
    uint8_t *states = next.slot_state;
    if (!p) return BLOB_E_RANGE;
    if (p->active == p->confirmed) return BLOB_E_NO_TRIAL;
    next = p->record;
    if (states[0] == SLOT_CONFIRMED) states[0] = SLOT_PREVIOUS;
    if (states[1] == SLOT_CONFIRMED) states[1] = SLOT_PREVIOUS;
    states[p->active->index] = SLOT_CONFIRMED;
    blob_raise_floor(&next, p->active);
    TRY(blob_commit(r, p, &next));
    p->confirmed = p->active;
    return BLOB_OK;
}

blob_status blob_revert(blob_receiver *r, uint32_t partition, blob_status reason, uint32_t detail) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    if (!p) return BLOB_E_RANGE;
    if (p->active == p->confirmed) return BLOB_E_NO_TRIAL;
    return drop(r, p, reason > 0 && reason <= UINT8_MAX ? reason : BLOB_E_REJECTED, detail);
}
