/* Reads all that comes before a patch's body, and decides whether the device takes the update.
 * Only a release that needs no patch leads to a write here. */
#include "receiver_internal.h"

#define PLAN_PREFIX offsetof(blob_plan, patch)
#define SMALLEST_PLAN offsetof(blob_plan, target)

static blob_status find_partition(blob_receiver *r) {
    blob_status status = BLOB_RELEASE_E_PARTITION;
    uint32_t i;
    for (i = 0; i < r->config->partition_count && status == BLOB_RELEASE_E_PARTITION; i++) {
        r->job.partition = &r->config->memory[i];
        status = blob_check_fit(r, r->job.partition);
    }
    return status;
}

static blob_status retire_key(const blob_receiver *r, blob_record *next) {
    uint32_t other = r->job.key ^ 1u; /* never the signer, so one key always remains */
    if (other >= BLOB_KEYS || !r->config->keys[other] ||
        memcmp(r->job.release.subject, r->key_ids[other], BLOB_KEY_ID_SIZE)) {
        return BLOB_E_RETIRE;
    }
    next->floors[other].retired = 1;
    return BLOB_OK;
}

static blob_status carry_out(blob_receiver *r, const blob_source_memory *order) {
    blob_partition_memory *p = r->job.partition;
    blob_record next = p->record;
    blob_raise_floor(&next, order);
    if (r->job.release.action == BLOB_ACTION_RETIRE_KEY) {
        TRY(retire_key(r, &next));
        return blob_commit(r, p, &next, 0);
    }
    next.slot_state[0] = next.slot_state[1] = SLOT_EMPTY;
    next.reason = 0;
    memset(&next.journal, 0, sizeof next.journal);
    TRY(blob_commit(r, p, &next, 0));
    p->sources[0].known = p->sources[1].known = p->fault = 0;
    p->pending = BLOB_SOURCE_NONE;
    blob_fall_back(p);
    return BLOB_OK;
}

static blob_status admit_release(blob_receiver *r) {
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
    job->slot = (uint8_t)blob_target_slot(p);
    if (job->release.blob_size > p->layout->slots[job->slot].size - job->release.size) {
        return BLOB_E_TOO_LARGE;
    }
    job->phase = PHASE_HEADER;
    job->cursor = 0;
    return BLOB_BUSY;
}

static int is_base(const blob_receiver *r, uint32_t source) {
    const blob_source_memory *known = &r->job.partition->sources[source];
    return source != BLOB_SOURCE_NONE && known->known &&
           memcmp(known->hash, r->head.patch.base, BLOB_HASH_SIZE) == 0;
}

blob_status blob_find_base(blob_receiver *r) {
    blob_job *job = &r->job;
    job->base = BLOB_SOURCE_NONE;
    if (!r->head.patch.base_size) return BLOB_OK;
    job->base = is_base(r, BLOB_SOURCE_BUILTIN) ? BLOB_SOURCE_BUILTIN : job->partition->confirmed;
    return is_base(r, job->base) ? BLOB_OK : BLOB_E_BASE;
}

static blob_status admit_patch(blob_receiver *r) {
    blob_job *job = &r->job;
    const blob_patch_header *patch = &r->head.patch;
    if (patch->result_size != job->release.blob_size ||
        memcmp(patch->result, job->release.subject, BLOB_HASH_SIZE)) {
        return BLOB_E_MISMATCH;
    }
    if (patch->body_size > UINT32_MAX - job->offset) return BLOB_E_PATCH;
    TRY(blob_find_base(r));
    job->pass = PASS_DIRECT;
    if (has_one_slot(job->partition)) TRY(blob_choose_staging(r));
    job->body = job->offset;
    job->cursor = 0;
    job->phase = PHASE_CHECK_BASE;
    return BLOB_BUSY;
}

static blob_status after_release_byte(blob_receiver *r) {
    uint32_t size;
    if (r->job.cursor < BLOB_RELEASE_PREFIX) return BLOB_NEED_INPUT;
    TRY(blob_release_size(r->head.release, &size));
    return r->job.cursor < size ? BLOB_NEED_INPUT : admit_release(r);
}

static blob_status after_plan_byte(blob_receiver *r) {
    const uint8_t *bytes = r->patch.header;
    uint32_t size = bytes[offsetof(blob_plan, size)];
    if (bytes[offsetof(blob_plan, version)] != BLOB_UPDATE_VERSION) return BLOB_E_CODEC;
    if (size < SMALLEST_PLAN || size > sizeof(blob_plan)) return BLOB_E_PATCH;
    if (r->job.cursor == size) {
        memcpy(&r->head.plan, bytes, size);
        r->job.cursor = 0;
    }
    return BLOB_NEED_INPUT;
}

static blob_status after_header_byte(blob_receiver *r) {
    uint32_t size = r->job.cursor;
    if (size < PLAN_PREFIX) return BLOB_NEED_INPUT;
    if (!r->head.plan.version && memcmp(r->patch.header, "BPLN", 4) == 0) return after_plan_byte(r);
    switch (blob_patch_read_header(&r->head.patch, r->patch.header, size)) {
    case BLOB_PATCH_DONE: return admit_patch(r);
    case BLOB_PATCH_NEED_INPUT: return size < BLOB_PATCH_HEADER_MAX ? BLOB_NEED_INPUT : BLOB_E_PATCH;
    case BLOB_PATCH_E_FOREIGN: return BLOB_E_NOT_PATCH;
    case BLOB_PATCH_E_CODEC: return BLOB_E_CODEC;
    default: return BLOB_E_PATCH;
    }
}

blob_status blob_take_head(blob_receiver *r, blob_input *input) {
    blob_job *job = &r->job;
    int in_release = job->phase == PHASE_RELEASE;
    uint8_t *to = in_release ? r->head.release : r->patch.header;
    blob_status status = BLOB_NEED_INPUT;
    while (input->size && status == BLOB_NEED_INPUT) {
        to[job->cursor++] = *input->bytes++;
        input->size--;
        job->offset++;
        status = in_release ? after_release_byte(r) : after_header_byte(r);
    }
    return status;
}
