/* Gathers what comes before a patch's body: the release, any plan, and the patch's header. */
#include "receiver_internal.h"

#define PLAN_PREFIX offsetof(blob_plan, patch)
#define SMALLEST_PLAN offsetof(blob_plan, target)

static blob_status after_release_byte(blob_receiver *r) {
    uint32_t size;
    if (r->job.cursor < BLOB_RELEASE_PREFIX) return BLOB_NEED_INPUT;
    TRY(blob_release_size(r->head.release, &size));
    return r->job.cursor < size ? BLOB_NEED_INPUT : blob_admit_release(r);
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

NOT_INLINED static blob_status after_header_byte(blob_receiver *r) {
    uint32_t size = r->job.cursor;
    if (size < PLAN_PREFIX) return BLOB_NEED_INPUT;
    if (!r->head.plan.version && memcmp(r->patch.header, "BPLN", 4) == 0) return after_plan_byte(r);
    switch (blob_patch_read_header(&r->head.patch, r->patch.header, size)) {
    case BLOB_PATCH_DONE: return blob_admit_patch(r);
    case BLOB_PATCH_NEED_INPUT:
        return size < BLOB_PATCH_HEADER_MAX ? BLOB_NEED_INPUT : BLOB_E_PATCH;
    case BLOB_PATCH_E_FOREIGN: return BLOB_E_NOT_PATCH;
    case BLOB_PATCH_E_CODEC: return BLOB_E_CODEC;
    default: return BLOB_E_PATCH;
    }
}

blob_status blob_take_head(blob_receiver *r) {
    blob_job *job = &r->job;
    int in_release = job->phase == PHASE_RELEASE;
    while (job->in_size--) {
        blob_status status;
        (in_release ? r->head.release : r->patch.header)[job->cursor++] = *job->in++;
        job->offset++;
        status = in_release ? after_release_byte(r) : after_header_byte(r);
        if (status != BLOB_NEED_INPUT) return status;
    }
    return BLOB_NEED_INPUT;
}
