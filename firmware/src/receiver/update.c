/* The steps of an update, in order: read its head, check what it builds on, write, check that. */
#include "receiver_internal.h"

int blob_is_applying(const blob_receiver *r) {
    return in_pass(r, PASS_APPLY) && r->job.phase != PHASE_IDLE;
}

blob_status blob_begin(blob_receiver *r) {
    if (blob_is_applying(r)) return BLOB_E_APPLYING;
    memset(&r->job, 0, sizeof r->job);
    memset(&r->head, 0, sizeof r->head);
    r->job.phase = PHASE_RELEASE;
    r->erases = 0;
    return BLOB_OK;
}

uint32_t blob_offset(const blob_receiver *r) {
    const blob_job *job = &r->job;
    /* Once the whole body has come, job.offset follows the staged copy or stays behind. */
    int received = in_pass(r, PASS_DRY) || in_pass(r, PASS_APPLY) || job->phase > PHASE_WRITE;
    return received ? job->body + r->head.patch.body_size : job->offset;
}

uint32_t blob_erases(const blob_receiver *r) { return r->erases; }

static blob_status hash_slot_step(blob_receiver *r, uint32_t slot) {
    const blob_partition_memory *p = r->job.partition;
    return blob_area_hash_step(r, &p->layout->slots[slot], p->record.blob_size[slot]);
}

/* Boot checked the base, but that may be long ago. */
static blob_status check_base_step(blob_receiver *r) {
    if (r->job.base < BLOB_SOURCE_BUILTIN) {
        TRY(hash_slot_step(r, r->job.base));
        if (memcmp(spare_half(r), r->head.patch.base, BLOB_HASH_SIZE)) return BLOB_E_BASE;
    }
    r->job.phase = PHASE_CHECK_TARGET;
    return BLOB_BUSY;
}

/* The plan's marks count only against a recorded, complete blob that is still as it was. */
static blob_status check_target_step(blob_receiver *r) {
    blob_plan *plan = &r->head.plan;
    blob_status status = BLOB_E_HASH;
    if (BLOB_WITH_KEEP && plan->shift && r->job.partition->sources[r->job.slot].known) {
        status = hash_slot_step(r, r->job.slot);
        if (status == BLOB_BUSY) return status;
    }
    if (status != BLOB_OK || memcmp(spare_half(r), plan->target, BLOB_TAG_SIZE)) plan->shift = 0;
    r->job.phase = PHASE_START;
    return BLOB_BUSY;
}

static blob_status record_result(blob_receiver *r, uint32_t release_crc) {
    blob_job *job = &r->job;
    blob_partition_memory *p = job->partition;
    blob_record next = p->record;
    memset(&next.journal, 0, sizeof next.journal);
    next.blob_size[job->slot] = job->release.blob_size;
    next.release_crc[job->slot] = release_crc;
    next.slot_state[job->slot] = SLOT_PENDING;
    if (in_pass(r, PASS_APPLY)) {
        next.slot_state[0] = SLOT_TRIAL;
        next.slot_state[STAGED] = SLOT_EMPTY;
    }
    TRY(blob_commit(r, p, &next, 0));
    blob_note_release(r, &p->sources[job->slot]);
    if (in_pass(r, PASS_APPLY)) {
        p->active = 0;
    } else {
        p->pending = job->slot;
        job->offset = blob_offset(r);
    }
    return BLOB_OK;
}

/* The hash is of what flash gives back, never of what was meant to be written. */
static blob_status check_result_step(blob_receiver *r) {
    const blob_release *release = &r->job.release;
    const blob_area *slot = &r->job.partition->layout->slots[r->job.slot];
    uint32_t crc;
    TRY(blob_area_hash_step(r, slot, release->blob_size));
    if (memcmp(spare_half(r), release->subject, BLOB_HASH_SIZE)) return BLOB_E_HASH;
    crc = blob_crc32(0, release->bytes, release->size);
    TRY(blob_area_check(r, slot, release->blob_size, release->size, crc));
    return record_result(r, crc);
}

static blob_status run_phase(blob_receiver *r, blob_input *input) {
    switch (r->job.phase) {
    case PHASE_RELEASE:
    case PHASE_HEADER: return blob_take_head(r, input);
    case PHASE_CHECK_BASE: return check_base_step(r);
    case PHASE_CHECK_TARGET: return check_target_step(r);
    case PHASE_START: return blob_start(r);
#if BLOB_WITH_RESUME
    case PHASE_SALVAGE: return blob_salvage_step(r);
#endif
#if BLOB_WITH_ONE_SLOT
    case PHASE_CHECK_STAGED: return blob_check_staged_step(r);
    case PHASE_DRAIN: return blob_drain_step(r);
#endif
    case PHASE_WRITE: return blob_write_step(r, input);
    default: return check_result_step(r);
    }
}

/* A failed transfer must not be resumed: its checkpoints may hold the cause. */
static void fail(blob_receiver *r, blob_status failure) {
    blob_partition_memory *p = r->job.partition;
    r->job.outcome = (uint8_t)failure;
    if (in_pass(r, PASS_APPLY)) {
        blob_stop_applying(r, failure);
    } else if (r->job.phase > PHASE_START) {
        memset(&p->record.journal, 0, sizeof p->record.journal);
        (void)blob_commit(r, p, &p->record, 0);
    }
}

static void skip_taken(const blob_receiver *r, blob_input *input) {
    uint32_t wanted = blob_offset(r);
    uint32_t size = wanted > input->offset ? least(wanted - input->offset, input->size) : 0;
    if (!size) return;
    input->bytes += size;
    input->size -= size;
    input->offset += size;
}

blob_status blob_step(blob_receiver *r, blob_input *input) {
    blob_input wanted = {NULL, 0, 0};
    blob_status status;
    if (r->job.phase == PHASE_IDLE) return r->job.outcome;
    if (input) {
        skip_taken(r, input);
        if (input->offset == r->job.offset) wanted = *input;
    }
    status = run_phase(r, &wanted);
    if (input) skip_taken(r, input);
    if (status == BLOB_BUSY || status == BLOB_NEED_INPUT) return status;
    if (status != BLOB_OK) fail(r, status);
    r->job.phase = PHASE_IDLE;
    return r->job.outcome;
}
