/* The transport's side: beginning an update, and feeding it step by step. */
#include "receiver_internal.h"

blob_status blob_begin(blob_receiver *r) {
    if (is_applying(r)) return BLOB_E_APPLYING;
    memset(&r->job, 0, sizeof r->job);
    memset(&r->head, 0, sizeof r->head);
    r->job.phase = PHASE_RELEASE;
    if (decryption_of(r)) decryption_of(r)->offset = 0;
    return BLOB_OK;
}

NOT_INLINED static uint32_t plain_offset(const blob_receiver *r) {
    /* Once the whole body is staged, job.offset follows that copy. */
    return uses_ring(r) ? r->job.body + r->head.patch.body_size : r->job.offset;
}

uint32_t blob_offset(const blob_receiver *r) {
    return decryption_of(r) ? decryption_of(r)->offset : plain_offset(r);
}

uint32_t blob_erases(const blob_receiver *r) { return r->job.erases; }

/* A failed transfer must not be resumed: its checkpoints may hold the cause. */
static void fail(blob_receiver *r, blob_status failure) {
    blob_partition_memory *p = r->job.partition;
    r->job.outcome = (uint8_t)failure;
    if (in_pass(r, PASS_APPLY)) {
        blob_stop_applying(r, failure);
    } else if (r->job.phase > PHASE_START) {
        memset(&p->record.journal, 0, sizeof p->record.journal);
        (void)blob_settle(r, p);
    }
}

void blob_skip_to(blob_input *input, uint32_t offset) {
    if (input->size && input->offset < offset) {
        uint32_t size = least(offset - input->offset, input->size);
        input->bytes += size;
        input->size -= size;
        input->offset += size;
    }
}

/* Moves the input past what the receiver has, and offers the job the rest if it follows on. */
static void align(blob_receiver *r, blob_input *input) {
    uint32_t wanted = plain_offset(r);
    r->job.in_size = 0;
    if (!input || input->offset > wanted) return;
    blob_skip_to(input, wanted);
    r->job.in = input->bytes;
    r->job.in_size = input->size;
}

blob_status blob_step_plain(blob_receiver *r, blob_input *input) {
    if (r->job.phase != PHASE_IDLE) {
        blob_status status;
        align(r, input);
        status = blob_run_phase(r);
        align(r, input);
        if (status == BLOB_BUSY || status == BLOB_NEED_INPUT) return status;
        if (status != BLOB_OK) fail(r, status);
        r->job.phase = PHASE_IDLE;
    }
    return r->job.outcome;
}

blob_status blob_step(blob_receiver *r, blob_input *input) {
    return decryption_of(r) ? decryption_of(r)->step(r, input) : blob_step_plain(r, input);
}
