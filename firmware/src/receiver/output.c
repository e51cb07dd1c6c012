/* One pass over a patch: fills the buffer, from the decoder or the transfer, and writes it out.
 * The payload (a blob, or a staged patch's body) is followed by the start of the update's head.
 * So the release lies after its blob. Before the blob it would spoil the alignment, and a sector of
 * its own costs 128 KiB on some parts.
 *
 * Sectors that the host marks as unchanged are not erased. Comparing the new bytes with the slot
 * would be simpler, but a torn sector can compare equal once. Marks count only against a blob that
 * a record calls complete. Starting an update withdraws that claim, so a resumed transfer keeps no
 * more sectors.
 */
#include "receiver_internal.h"

/* Whether the plan marks all of the sector, or the bank of scratch, that `offset` falls in. */
int blob_is_kept(const blob_receiver *r, uint32_t offset) {
    const blob_plan *plan = &r->head.plan;
    const blob_area *area = destination(r);
    uint32_t size, end, mark;
    if (!BLOB_WITH_KEEP || plan->shift - 1u > 30 || in_pass(r, PASS_STAGE)) return 0;
    size = uses_ring(r) ? r->job.bank : blob_area_sector(area, offset);
    offset -= ((uses_ring(r) ? 0 : area->offset) + offset) & (size - 1);
    end = offset + size;
    if (end > r->job.keepable) return 0;
    for (mark = offset >> plan->shift; mark <= (end - 1) >> plan->shift; mark++) {
        if (mark / 8 >= sizeof plan->marks || !(plan->marks[mark / 8] >> mark % 8 & 1)) return 0;
    }
    return 1;
}

/* What lies further back is gone in the real pass, so the dry run must not find it either. */
static int is_behind_window(const blob_receiver *r, uint32_t offset) {
    return uses_ring(r) && offset < r->job.made && r->job.made - offset > r->head.patch.window;
}

static int read_base(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    const blob_receiver *r = (const blob_receiver *)user;
    if (is_behind_window(r, offset)) return 1;
    if (uses_ring(r) && r->job.base == r->job.target) { /* it is no longer a complete blob */
        return blob_area_read(r->job.base->area, offset, to, size);
    }
    return blob_source_read(r->job.base, offset, to, size);
}

static int read_result(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    const blob_receiver *r = (const blob_receiver *)user;
    if (is_behind_window(r, offset)) return 1;
    while (size && offset < r->job.made) {
        uint32_t piece = least(size, r->chunk - (offset & (r->chunk - 1)));
        int in_ring = uses_ring(r) && !blob_is_kept(r, offset);
        TRY(blob_area_read(in_ring ? destination(r) : r->job.target->area,
                           in_ring ? blob_ring_offset(r, offset) : offset, to, piece));
        offset += piece;
        to += piece;
        size -= piece;
    }
    if (size) memcpy(to, r->output + (offset - r->job.made), size);
    return 0;
}

static blob_status decode(blob_receiver *r, blob_patch_buffers *buffers) {
    blob_patch_io io;
    blob_patch_status status;
    io.read_base = read_base;
    io.read_result = read_result;
    io.user = r;
    status = blob_patch_run(&r->patch.decoder, &io, buffers);
    if (status == BLOB_PATCH_E_READ) return BLOB_E_READ;
    if (status < 0) return BLOB_E_PATCH;
    if (BLOB_WITH_ETHOS_U && status == BLOB_PATCH_PAUSED) return BLOB_BUSY;
    return status == BLOB_PATCH_NEED_INPUT || !buffers->out_size ? BLOB_OK : BLOB_E_PATCH;
}

/* Makes payload until the buffer is full or the input is used up. */
static blob_status make_payload(blob_receiver *r, uint32_t room) {
    blob_job *job = &r->job;
    uint32_t left = r->head.patch.body_size - (job->offset - job->body);
    uint32_t given = least(left, uses_ring(r) ? r->chunk : job->in_size), taken;
    blob_patch_buffers buffers;
    blob_status status = BLOB_OK;
    buffers.in = uses_ring(r) ? r->spare : job->in;
    buffers.in_size = given;
    buffers.out = r->output + job->filled;
    buffers.out_size = room;
    if (uses_ring(r)) {
        TRY(blob_area_read(&job->partition->layout->staging, job->offset - job->body, r->spare,
                           given));
    }
    if (in_pass(r, PASS_STAGE)) {
        taken = least(given, room);
        if (taken) memcpy(buffers.out, buffers.in, taken);
        buffers.out_size -= taken;
    } else {
        status = decode(r, &buffers);
        if (!BLOB_WITH_ETHOS_U || status != BLOB_BUSY) TRY(status);
        taken = given - buffers.in_size;
    }
    job->offset += taken;
    job->filled += room - buffers.out_size;
    if (!buffers.out_size) return BLOB_OK;
    TRY(status); /* the decoder has paused, and goes on at the next step */
    if (taken == left) return BLOB_E_PATCH;
    return uses_ring(r) ? BLOB_BUSY : BLOB_NEED_INPUT;
}

/* The dry run hashes the output, and checks that the slot already has what the plan keeps. */
static blob_status rehearse(blob_receiver *r, int kept) {
    const blob_crypto *crypto = r->config->crypto;
    uint32_t size = r->job.filled;
    if (crypto->hash_update(crypto->user, r->output, size)) return BLOB_RELEASE_E_CRYPTO;
    if (!kept) return BLOB_OK;
    TRY(blob_area_read(r->job.target->area, r->job.made, r->spare, size));
    return memcmp(r->spare, r->output, size) ? BLOB_E_HASH : BLOB_OK;
}

static blob_status flush(blob_receiver *r) {
    blob_job *job = &r->job;
    int kept = blob_is_kept(r, job->made);
    if (in_pass(r, PASS_DRY)) TRY(rehearse(r, kept));
    if (!kept) {
        uint32_t offset = uses_ring(r) ? blob_ring_offset(r, job->made) : job->made;
        TRY(blob_area_append(r, destination(r), offset, r->output, job->filled));
    }
    job->made += job->filled;
    job->filled = 0;
    return BLOB_OK;
}

static blob_status after_flush(blob_receiver *r, int last) {
    if (in_pass(r, PASS_APPLY)) {
        if (last || r->job.made % r->job.bank == 0) r->job.phase = PHASE_DRAIN;
    } else if (in_pass(r, PASS_DRY)) {
        if (last) return blob_end_dry_run(r);
    } else if (!last) {
        if (BLOB_WITH_RESUME) TRY(blob_checkpoint_if_due(r));
    } else if (in_pass(r, PASS_STAGE)) {
        return blob_start_dry_run(r);
    } else {
        r->job.phase = PHASE_CHECK_RESULT;
    }
    return BLOB_BUSY;
}

blob_status blob_write_step(blob_receiver *r) {
    blob_job *job = &r->job;
    uint32_t payload = payload_size(r), end = output_size(r);
    uint32_t at = job->made + job->filled, room = r->chunk - job->filled;
    if (at < payload) {
        TRY(make_payload(r, least(room, payload - at)));
    } else {
        room = least(room, end - at);
        memcpy(r->output + job->filled, (const uint8_t *)&r->head + (at - payload), room);
        job->filled += room;
    }
    if (job->filled < r->chunk && job->made + job->filled < end) return BLOB_BUSY;
    TRY(flush(r));
    return after_flush(r, job->made == end);
}
