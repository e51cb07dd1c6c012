/* Starts a transfer's writing, from nothing or from a checkpoint, and takes the checkpoints.
 *
 * The decoder's state has no pointers, so a checkpoint is a copy of it, and patches need no restart
 * points. A transfer that fails drops its checkpoints, since they may hold the cause.
 *
 * The sector that was being written must be erased again, so checkpoints are taken at the starts of
 * sectors. A 128 KiB sector holds too much patch for that. There, the part before the checkpoint
 * waits in scratch during the erase.
 */
#include "receiver_internal.h"

/* With a 4 KiB sector to finish and 4 KiB lost in flight, a host resends under 16 KiB. */
#define PATCH_BYTES_APART 7168u
/* So that a tiny patch for a large blob also gets ahead, unless kept sectors make it quick. */
#define OUTPUT_BYTES_APART 131072u

/* Binds a journal to one patch, and through its header one base, and to where it is written. */
static uint32_t patch_id(const blob_receiver *r) {
    uint32_t crc = in_pass(r, PASS_STAGE) ? 2 : r->job.target->index;
    crc = blob_crc32(crc, r->head.plan.patch, BLOB_TAG_SIZE);
    return blob_crc32(crc, &r->head.patch, sizeof r->head.patch);
}

static uint32_t into_sector(const blob_receiver *r, uint32_t offset) {
    const blob_area *area = destination(r);
    return (area->offset + offset) & (blob_area_sector(area, offset) - 1);
}

/* The interrupted sector must be erased again, so its sound start needs somewhere to wait. */
static int can_resume_at(const blob_receiver *r, uint32_t offset) {
    uint32_t sector = blob_area_sector(destination(r), offset);
    if (offset % r->chunk || offset >= payload_size(r)) return 0;
    return !into_sector(r, offset) ||
           (sector > STATE_PAGE && r->job.partition->layout->scratch.size >= sector);
}

static void open_journal(blob_receiver *r, blob_record *next) {
    blob_journal *journal = &next->journal;
    uint32_t id = patch_id(r);
    if (BLOB_WITH_RESUME && journal->patch_id == id && can_resume_at(r, journal->made) &&
        (in_pass(r, PASS_STAGE) || blob_load_decoder(r, r->job.partition) == BLOB_OK)) {
        return;
    }
    memset(journal, 0, sizeof *journal);
    journal->patch_id = id;
    if (in_pass(r, PASS_STAGE)) next->turn++;
    blob_patch_init(&r->patch.decoder, &r->head.patch);
}

/* A resumed transfer commits too, so that no torn record outranks the one that it builds on. */
blob_status blob_start(blob_receiver *r) {
    blob_job *job = &r->job;
    blob_partition_memory *p = job->partition;
    blob_record next = p->record;
    blob_source_memory *written = in_pass(r, PASS_STAGE) ? &p->sources[STAGED] : job->target;
    uint32_t other = !written->index;
    if (written->holds) return BLOB_E_HELD;
    open_journal(r, &next);
    next.journal.stage = job->pass;
    next.slot_state[written->index] = SLOT_EMPTY;
    if (next.slot_state[other] == SLOT_PENDING || next.slot_state[other] == SLOT_DROPPED) {
        next.slot_state[other] = SLOT_EMPTY;
    }
    next.reason = next.trial_boots = 0;
    next.detail = 0;
    TRY(blob_commit(r, p, &next));
    written->size = 0;
    if (next.slot_state[other] == SLOT_EMPTY) p->sources[other].size = 0;
    p->fault = p->tries = 0;
    p->pending = NULL;
    if (has_one_slot(p) && p->confirmed == written) blob_fall_back(p);
    job->made = next.journal.made;
    job->offset += next.journal.taken;
    job->phase = BLOB_WITH_RESUME && into_sector(r, job->made) ? PHASE_SALVAGE : PHASE_WRITE;
    return BLOB_BUSY;
}

/* Moves the start of the interrupted sector to scratch, and back once the sector is erased. */
blob_status blob_salvage_step(blob_receiver *r) {
    blob_partition_memory *p = r->job.partition;
    const blob_area *area = destination(r), *scratch = &p->layout->scratch;
    uint32_t size = into_sector(r, r->job.made), start = r->job.made - size;
    if (p->record.journal.salvaged) {
        TRY(blob_area_copy_step(r, scratch, 0, area, start, size));
        r->job.phase = PHASE_WRITE;
    } else {
        TRY(blob_area_copy_step(r, area, start, scratch, 0, size));
        p->record.journal.salvaged = 1;
        TRY(blob_settle(r, p));
    }
    return BLOB_BUSY;
}

blob_status blob_checkpoint(blob_receiver *r) {
    blob_record next = r->job.partition->record;
    blob_journal *journal = &next.journal;
    journal->has_decoder = in_pass(r, PASS_STAGE) ? DECODER_NONE : DECODER_IN_RAM;
    journal->salvaged = 0;
    journal->made = r->job.made;
    journal->taken = r->job.offset - r->job.body;
    return blob_commit(r, r->job.partition, &next);
}

blob_status blob_checkpoint_if_due(blob_receiver *r) {
    const blob_job *job = &r->job;
    const blob_journal *last = &job->partition->record.journal;
    /* To resume an encrypted update, its first piece and the interrupted one are sent again. */
    uint32_t apart = PATCH_BYTES_APART - (decryption_of(r) ? 2 * BLOB_PIECE_SIZE : 0);
    int due = job->offset - job->body - last->taken >= apart ||
              (!r->head.plan.shift && job->made - last->made >= OUTPUT_BYTES_APART);
    return due && can_resume_at(r, job->made) ? blob_checkpoint(r) : BLOB_OK;
}
