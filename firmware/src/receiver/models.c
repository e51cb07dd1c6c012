/* The application's side: holding a model, and its way from pending through trial to confirmed. */
#include "receiver_internal.h"

blob_partition_memory *blob_partition_at(const blob_receiver *r, uint32_t partition) {
    return partition < r->config->partition_count ? &r->config->memory[partition] : NULL;
}

/* A confirmed model that cannot run now is spared, since other firmware may run it. */
uint32_t blob_target_slot(const blob_partition_memory *p) {
    if (has_one_slot(p)) return 0;
    if (p->confirmed < BLOB_SOURCE_BUILTIN) return !p->confirmed;
    return p->record.slot_state[0] == SLOT_CONFIRMED;
}

void blob_fall_back(blob_partition_memory *p) {
    p->active = p->confirmed = p->layout->builtin ? BLOB_SOURCE_BUILTIN : BLOB_SOURCE_NONE;
}

static uint32_t source_size(const blob_partition_memory *p, uint32_t source) {
    if (source == BLOB_SOURCE_NONE) return 0;
    return source == BLOB_SOURCE_BUILTIN ? p->layout->builtin_size : p->record.blob_size[source];
}

blob_status blob_source_read(const blob_partition_memory *p, uint32_t source, uint32_t offset,
                             uint8_t *to, uint32_t size) {
    uint32_t end = source_size(p, source);
    if (source == BLOB_SOURCE_NONE) return BLOB_E_NO_MODEL;
    if (offset > end || size > end - offset) return BLOB_E_RANGE;
    if (source != BLOB_SOURCE_BUILTIN) {
        return blob_area_read(&p->layout->slots[source], offset, to, size);
    }
    memcpy(to, p->layout->builtin + offset, size);
    return BLOB_OK;
}

blob_status blob_read(blob_receiver *r, uint32_t partition, uint32_t offset, uint8_t *to,
                      uint32_t size) {
    const blob_partition_memory *p = blob_partition_at(r, partition);
    if (!p) return BLOB_E_RANGE;
    if (!(r->config->allow & BLOB_ALLOW_READ)) return BLOB_E_FORBIDDEN;
    return blob_source_read(p, p->active, offset, to, size);
}

blob_status blob_hold(blob_receiver *r, uint32_t partition, blob_model *model) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    memset(model, 0, sizeof *model);
    if (!p) return BLOB_E_RANGE;
    if (p->active == BLOB_SOURCE_NONE) return BLOB_E_NO_MODEL;
    if (blob_is_applying(r) && r->job.partition == p && p->active == 0) return BLOB_E_NO_MODEL;
    model->data = p->active == BLOB_SOURCE_BUILTIN ? p->layout->builtin
                                                   : mapped(&p->layout->slots[p->active]);
    model->size = source_size(p, p->active);
    model->hash = p->sources[p->active].hash;
    model->partition = (uint8_t)partition;
    model->source = p->active;
    model->trial = p->active != p->confirmed;
    p->sources[p->active].holds++;
    return BLOB_OK;
}

void blob_let_go(blob_receiver *r, blob_model *model) {
    if (model->size) {
        uint16_t *holds = &r->config->memory[model->partition].sources[model->source].holds;
        if (*holds) --*holds;
    }
    memset(model, 0, sizeof *model);
}

/* The record changes in RAM even if the commit fails: the model must not run either way. */
static blob_status drop(blob_receiver *r, blob_partition_memory *p, uint32_t slot,
                        blob_status reason, uint32_t detail) {
    p->record.slot_state[slot] = SLOT_DROPPED;
    p->record.reason = (uint8_t)reason;
    p->record.detail = detail;
    p->active = p->confirmed;
    p->pending = BLOB_SOURCE_NONE;
    p->fault = 0;
    return blob_commit(r, p, &p->record, 0);
}

blob_status blob_activate(blob_receiver *r, uint32_t partition) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    blob_record next;
    blob_status refusal;
    if (!p) return BLOB_E_RANGE;
    if (p->pending == BLOB_SOURCE_NONE) return BLOB_E_NO_PENDING;
    /* The floor may have risen, or the key been retired, while the model waited. */
    refusal = blob_check_floor(r, p, &p->sources[p->pending]);
    if (refusal != BLOB_OK && p->record.journal.stage != PASS_APPLY) {
        (void)drop(r, p, p->pending, refusal, 0);
        return refusal;
    }
    if (has_one_slot(p) && p->pending == STAGED) return blob_start_applying(r, p);
    next = p->record;
    next.slot_state[p->pending] = SLOT_TRIAL;
    TRY(blob_commit(r, p, &next, 0));
    p->active = p->pending;
    p->pending = BLOB_SOURCE_NONE;
    if (r->job.phase != PHASE_IDLE && r->job.partition == p) {
        r->job.phase = PHASE_IDLE;
        r->job.outcome = BLOB_E_IN_TRIAL;
    }
    return BLOB_OK;
}

blob_status blob_confirm(blob_receiver *r, uint32_t partition) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    blob_record next;
    if (!p) return BLOB_E_RANGE;
    if (p->active == p->confirmed) return BLOB_E_NO_TRIAL;
    next = p->record;
    next.slot_state[p->active] = SLOT_CONFIRMED;
    if (next.slot_state[!p->active] == SLOT_CONFIRMED) next.slot_state[!p->active] = SLOT_PREVIOUS;
    blob_raise_floor(&next, &p->sources[p->active]);
    TRY(blob_commit(r, p, &next, 0));
    p->confirmed = p->active;
    return BLOB_OK;
}

blob_status blob_revert(blob_receiver *r, uint32_t partition, blob_status reason, uint32_t detail) {
    blob_partition_memory *p = blob_partition_at(r, partition);
    if (!p) return BLOB_E_RANGE;
    if (p->active == p->confirmed) return BLOB_E_NO_TRIAL;
    return drop(r, p, p->active, reason > 0 && reason <= UINT8_MAX ? reason : BLOB_E_REJECTED,
                detail);
}
