/* Updating a slot in place. Once the first sector is overwritten there is no way back, so the patch
 * is staged whole and proved by a dry run: the real pass, without the copies into the slot.
 *
 * The decoder writes into a ring of scratch banks. Before a bank is reused, three steps follow,
 * each of which can be repeated after a power cut:
 *
 * 1. A record with a checkpoint says that the ring is complete up to here.
 * 2. The oldest bank is copied into the slot. The decoder no longer needs the old bytes there.
 * 3. A record says that the bank is free.
 *
 * One record would do with a third scratch bank, which parts with large sectors can rarely spare.
 * If the staged patch decays meanwhile, the device reports that, and takes a full image.
 */
#include "receiver_internal.h"

#if BLOB_WITH_ONE_SLOT

#define TRIES_PER_BOOT 3

/* The ring holds the bank that is being filled, and the window behind it. */
uint32_t blob_window(const blob_partition *layout) {
    uint32_t window = layout->scratch.size - bank_size(&layout->scratch);
    while (window & (window - 1)) window &= window - 1;
    return window;
}

/* Each update starts one bank further on, to spread the wear. */
uint32_t blob_ring_offset(const blob_receiver *r, uint32_t offset) {
    const blob_partition_memory *p = r->job.partition;
    return (offset + p->record.turn * r->job.bank) % p->layout->scratch.size;
}

blob_status blob_choose_staging(blob_receiver *r) {
    const blob_partition_memory *p = r->job.partition;
    const blob_patch_header *patch = &r->head.patch;
    blob_status refusal = BLOB_OK;
    if (p->confirmed != r->job.target) return BLOB_OK; /* the slot has nothing to lose */
    if (patch->body_size > p->layout->staging.size - sizeof r->head) refusal = BLOB_E_STAGING;
    if (!patch->window || patch->window > blob_window(p->layout)) refusal = BLOB_E_PROFILE;
    if (refusal == BLOB_OK) r->job.pass = PASS_STAGE;
    if (r->config->allow & BLOB_ALLOW_OVERWRITE && r->job.base != r->job.target) return BLOB_OK;
    return refusal;
}

static void rewind_patch(blob_receiver *r, uint8_t pass) {
    blob_job *job = &r->job;
    job->pass = pass;
    job->offset = job->body;
    job->cursor = job->made = job->filled = job->copied = 0;
    job->keepable = least(job->partition->record.blob_size[0], job->release.blob_size);
    job->bank = bank_size(&job->partition->layout->scratch);
    blob_patch_init(&r->patch.decoder, &r->head.patch);
}

blob_status blob_start_dry_run(blob_receiver *r) {
    const blob_crypto *crypto = r->config->crypto;
    blob_partition_memory *p = r->job.partition;
    if (p->record.journal.salvaged) { /* the ring is about to overwrite that copy */
        p->record.journal.salvaged = 0;
        TRY(blob_settle(r, p));
    }
    rewind_patch(r, PASS_DRY);
    return crypto->hash_start(crypto->user) ? BLOB_RELEASE_E_CRYPTO : BLOB_BUSY;
}

blob_status blob_end_dry_run(blob_receiver *r) {
    const blob_crypto *crypto = r->config->crypto;
    if (crypto->hash_finish(crypto->user, r->spare)) return BLOB_RELEASE_E_CRYPTO;
    if (memcmp(r->spare, r->job.release.subject, BLOB_HASH_SIZE)) return BLOB_E_HASH;
    r->job.phase = PHASE_CHECK_STAGED;
    return BLOB_BUSY;
}

static blob_status record_staged(blob_receiver *r) {
    blob_partition_memory *p = r->job.partition;
    blob_record next = p->record;
    uint32_t size = r->head.patch.body_size;
    memset(&next.journal, 0, sizeof next.journal);
    memcpy(next.journal.staged, r->spare, BLOB_TAG_SIZE);
    next.slot_state[STAGED] = SLOT_PENDING;
    next.blob_size[STAGED] = size;
    next.release_crc[STAGED] = blob_crc32(0, r->head.release, r->job.release.size);
    TRY(blob_commit(r, p, &next));
    blob_note_release(r, &p->sources[STAGED]);
    p->pending = &p->sources[STAGED];
    return BLOB_OK;
}

blob_status blob_start_applying(blob_receiver *r, blob_partition_memory *p) {
    blob_job *job = &r->job;
    if (is_applying(r)) return BLOB_E_APPLYING;
    if (p->sources[0].holds) return BLOB_E_HELD;
    job->outcome = job->phase == PHASE_IDLE ? BLOB_OK : BLOB_E_INTERRUPTED;
    job->partition = p;
    job->pass = PASS_APPLY;
    job->phase = PHASE_CHECK_STAGED;
    job->target = p->sources;
    job->key = (uint8_t)p->sources[STAGED].key;
    job->cursor = 0;
    p->pending = NULL;
    return BLOB_BUSY;
}

static blob_status load_head(blob_receiver *r) {
    const blob_partition_memory *p = r->job.partition;
    const blob_release *release = &r->job.release;
    const blob_patch_header *patch = &r->head.patch;
    uint32_t size = p->record.blob_size[STAGED];
    TRY(blob_area_read(&p->layout->staging, size, &r->head, sizeof r->head));
    TRY(blob_release_parse(&r->job.release, r->head.release, BLOB_RELEASE_MAX));
    if (blob_crc32(0, release->bytes, release->size) != p->record.release_crc[STAGED] ||
        memcmp(release->subject, p->sources[STAGED].hash, BLOB_HASH_SIZE) ||
        patch->body_size != size || patch->result_size != release->blob_size) {
        return BLOB_E_HASH;
    }
    /* The firmware may have changed since the dry run. */
    if (!BLOB_WITH_ETHOS_U && patch->is_codec_2) return BLOB_E_CODEC;
    if (patch->window > blob_window(p->layout)) return BLOB_E_PROFILE;
    return release->blob_size > p->layout->slots[0].size - release->size ? BLOB_E_TOO_LARGE
                                                                         : BLOB_OK;
}

/* The commit here is the point of no return: from it on, every boot goes on with the update. */
static blob_status enter_journal(blob_receiver *r) {
    blob_job *job = &r->job;
    blob_partition_memory *p = job->partition;
    blob_record next = p->record;
    blob_journal *journal = &next.journal;
    TRY(load_head(r));
    rewind_patch(r, PASS_APPLY);
    if (blob_find_base(r) != BLOB_OK) {
        if (journal->stage != PASS_APPLY) return BLOB_E_BASE;
        job->base = job->target; /* what is left of it */
    }
    if (journal->has_decoder) {
        if (journal->made > output_size(r) || journal->copied > journal->made ||
            journal->taken > r->head.patch.body_size || journal->copied % job->bank ||
            (journal->made % job->bank && journal->made != output_size(r))) {
            return BLOB_E_HASH;
        }
        TRY(blob_load_decoder(r, p));
        job->offset += journal->taken;
        job->made = journal->made;
        job->copied = journal->copied;
    }
    journal->stage = PASS_APPLY;
    next.slot_state[0] = SLOT_EMPTY;
    TRY(blob_commit(r, p, &next));
    job->target->size = 0;
    blob_fall_back(p);
    job->phase = PHASE_DRAIN;
    return BLOB_BUSY;
}

/* The staged bytes are hashed after the dry run, and must be the same when they are applied. */
blob_status blob_check_staged_step(blob_receiver *r) {
    const blob_partition_memory *p = r->job.partition;
    int dry = in_pass(r, PASS_DRY);
    blob_source_memory staged;
    staged.area = &p->layout->staging;
    staged.size = dry ? r->head.patch.body_size : p->record.blob_size[STAGED];
    staged.size += (uint32_t)sizeof r->head;
    TRY(blob_hash_step(r, &staged, p->record.journal.staged, dry ? 0 : BLOB_TAG_SIZE));
    if (dry) return record_staged(r);
    return enter_journal(r);
}

/* Empties the bank that the decoder needs next into the slot; at the end, all of them. */
blob_status blob_drain_step(blob_receiver *r) {
    blob_job *job = &r->job;
    blob_partition_memory *p = job->partition;
    const blob_partition *layout = p->layout;
    uint32_t end = output_size(r), behind = layout->scratch.size - job->bank;
    if (job->made == end ? job->copied >= end : job->made - job->copied <= behind) {
        job->phase = job->made == end ? PHASE_CHECK_RESULT : PHASE_WRITE;
    } else if (blob_is_kept(r, job->copied)) {
        job->copied += job->bank;
    } else if (p->record.journal.made != job->made) {
        TRY(blob_checkpoint(r));
    } else {
        TRY(blob_area_copy_step(r, &layout->scratch, blob_ring_offset(r, job->copied),
                                &layout->slots[0], job->copied,
                                least(job->bank, end - job->copied)));
        job->copied += job->bank;
        if (job->made < end) { /* after the last bank, nothing overwrites the ring */
            p->record.journal.copied = job->copied;
            TRY(blob_settle(r, p));
        }
    }
    return BLOB_BUSY;
}

/* A flash or hash callback may work next time. Any other failure would only repeat. */
void blob_stop_applying(blob_receiver *r, blob_status failure) {
    blob_partition_memory *p = r->job.partition;
    if (failure == BLOB_E_READ || failure == BLOB_E_WRITE || failure == BLOB_RELEASE_E_CRYPTO) {
        if (++p->tries < TRIES_PER_BOOT) {
            p->pending = &p->sources[STAGED];
        } else {
            p->fault = (uint8_t)failure;
            p->faulty = &p->sources[STAGED];
        }
        return;
    }
    memset(&p->record.journal, 0, sizeof p->record.journal);
    p->record.slot_state[STAGED] = SLOT_DROPPED;
    p->record.reason = (uint8_t)failure;
    (void)blob_settle(r, p);
}

#endif
