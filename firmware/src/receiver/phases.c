/* The phases of an update, in order: read its head, check what it builds on, write, check that. */
#include "receiver_internal.h"

/* Boot checked the base, but that may be long ago. */
static blob_status check_base_step(blob_receiver *r) {
    const blob_source_memory *base = r->job.base;
    if (base && base->area) {
        blob_status status = blob_hash_step(r, base, base->hash, BLOB_HASH_SIZE);
        TRY(status == BLOB_E_HASH ? BLOB_E_BASE : status);
    }
    r->job.phase = PHASE_CHECK_TARGET;
    return BLOB_BUSY;
}

/* The plan's marks count only against a recorded, complete blob that is still as it was. */
static blob_status check_target_step(blob_receiver *r) {
    blob_job *job = &r->job;
    if (BLOB_WITH_KEEP && r->head.plan.shift) {
        blob_status status = blob_hash_step(r, job->target, r->head.plan.target, BLOB_TAG_SIZE);
        if (status == BLOB_BUSY) return status;
        if (status != BLOB_OK) r->head.plan.shift = 0;
        job->keepable = least(job->target->size, job->release.blob_size);
    }
    job->phase = PHASE_START;
    return BLOB_BUSY;
}

static blob_status record_result(blob_receiver *r) {
    blob_job *job = &r->job;
    blob_partition_memory *p = job->partition;
    blob_record next = p->record;
    uint32_t slot = job->target->index;
    memset(&next.journal, 0, sizeof next.journal);
    next.blob_size[slot] = job->release.blob_size;
    next.release_crc[slot] = blob_crc32(0, job->release.bytes, job->release.size);
    next.slot_state[slot] = SLOT_PENDING;
    if (in_pass(r, PASS_APPLY)) {
        next.slot_state[slot] = SLOT_TRIAL;
        next.slot_state[STAGED] = SLOT_EMPTY;
    }
    TRY(blob_commit(r, p, &next));
    blob_note_release(r, job->target);
    *(in_pass(r, PASS_APPLY) ? &p->active : &p->pending) = job->target;
    return BLOB_OK;
}

/* The hash is of what flash gives back, never of what was meant to be written. */
NOT_INLINED static blob_status check_result_step(blob_receiver *r) {
    const blob_release *release = &r->job.release;
    blob_source_memory written;
    written.area = r->job.target->area;
    written.size = release->blob_size;
    TRY(blob_hash_step(r, &written, release->subject, BLOB_HASH_SIZE));
    return record_result(r);
}

blob_status blob_run_phase(blob_receiver *r) {
    switch (r->job.phase) {
    case PHASE_RELEASE:
    case PHASE_HEADER: return blob_take_head(r);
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
    case PHASE_WRITE: return blob_write_step(r);
    default: return check_result_step(r);
    }
}
