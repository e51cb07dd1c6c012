/* Decides whether the device takes an update. Only a release that has no patch leads to a write. */
#include "receiver_internal.h"

enum { DAILY_KEY, SPARE_KEY };

static blob_status find_partition(blob_receiver *r) {
    uint32_t i;
    for (i = 0; (r->job.partition = blob_partition_at(r, i)) != NULL; i++) {
        blob_status status = blob_check_fit(r, r->job.partition);
        if (status != BLOB_RELEASE_E_PARTITION) return status;
    }
    return BLOB_RELEASE_E_PARTITION;
}

/* Only the spare retires, so whoever steals the key in daily use cannot lock its owner out. */
static blob_status retire_key(const blob_receiver *r, blob_record *next) {
    if (r->job.key != SPARE_KEY || !r->config->keys[DAILY_KEY] ||
        memcmp(r->job.release.subject, r->key_ids[DAILY_KEY], BLOB_KEY_ID_SIZE)) {
        return BLOB_E_RETIRE;
    }
    next->floors[DAILY_KEY].retired = 1;
    return BLOB_OK;
}

static blob_status carry_out(blob_receiver *r, const blob_source_memory *order) {
    blob_partition_memory *p = r->job.partition;
    blob_record next = p->record;
    blob_raise_floor(&next, order);
    if (r->job.release.action == BLOB_ACTION_RETIRE_KEY) {
        TRY(retire_key(r, &next));
        return blob_commit(r, p, &next);
    }
    next.slot_state[0] = next.slot_state[1] = SLOT_EMPTY;
    next.reason = 0;
    memset(&next.journal, 0, sizeof next.journal);
    TRY(blob_commit(r, p, &next));
    p->sources[0].size = p->sources[1].size = p->fault = 0;
    p->pending = NULL;
    blob_fall_back(p);
    return BLOB_OK;
}

blob_status blob_admit_release(blob_receiver *r) {
    blob_job *job = &r->job;
    blob_source_memory order;
    blob_partition_memory *p;
    TRY(blob_release_parse(&job->release, r->head.release, job->cursor));
    TRY(blob_check_signature(r));
    TRY(find_partition(r));
    p = job->partition;
    if (p->newer) return BLOB_E_STATE_NEWER;
    blob_note_release(r, &order);
    TRY(blob_check_floor(r, p, &order));
    if (p->active != p->confirmed) return BLOB_E_IN_TRIAL;
    if (job->release.action != BLOB_ACTION_INSTALL) return carry_out(r, &order);
    job->target = blob_target(p);
    if (order.size > job->target->area->size - job->release.size) return BLOB_E_TOO_LARGE;
    job->phase = PHASE_HEADER;
    job->cursor = 0;
    return BLOB_BUSY;
}

static int is_base(blob_receiver *r, blob_source_memory *source) {
    r->job.base = source;
    return source && source->size == r->head.patch.base_size &&
           memcmp(source->hash, r->head.patch.base, BLOB_HASH_SIZE) == 0;
}

/* Without a base, this finds none. */
blob_status blob_find_base(blob_receiver *r) {
    blob_partition_memory *p = r->job.partition;
    r->job.base = NULL;
    return !r->head.patch.base_size || is_base(r, &p->sources[BLOB_SOURCE_BUILTIN]) ||
                   is_base(r, p->confirmed)
               ? BLOB_OK
               : BLOB_E_BASE;
}

blob_status blob_admit_patch(blob_receiver *r) {
    blob_job *job = &r->job;
    const blob_patch_header *patch = &r->head.patch;
    if (patch->result_size != job->release.blob_size ||
        memcmp(patch->result, job->release.subject, BLOB_HASH_SIZE)) {
        return BLOB_E_MISMATCH;
    }
    TRY(blob_find_base(r));
    job->pass = PASS_DIRECT;
    if (has_one_slot(job->partition)) TRY(blob_choose_staging(r));
    job->body = job->offset;
    job->cursor = 0;
    job->phase = PHASE_CHECK_BASE;
    return BLOB_BUSY;
}
