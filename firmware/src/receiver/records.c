/* The state log, which is how a partition remembers anything across a power cut.
 *
 * All that a partition knows fits one 128-byte record: what is in each slot, the anti-rollback
 * floors, and how far an update has come. A record is never changed. To commit a change, we append
 * a new record with a higher serial number. At boot we read them all, and take the newest whose CRC
 * is right. The area is three or more banks, which are erased and filled in turn.
 *
 * The hard part is a write that was cut. It leaves a torn record, which may read as good at one
 * boot and as erased at the next. Three rules deal with that:
 *
 * 1. The first commit after a boot never appends, since the space there may be torn. It erases
 *    another bank and starts that. Callers commit before they erase a slot or any other area,
 *    because the record that boot read may be torn too.
 * 2. That erase must spare a record that is certainly whole. So a bank's first record is written
 *    twice: a second copy is begun only once the first is whole. The newest record that is not the
 *    first of its bank is called the anchor, and its bank is never erased. A bank whose erase was
 *    cut may still show both copies, so boot reads an anchor many times before it believes it.
 * 3. Outside a transfer, every record is written twice, and a boot that finds only one copy writes
 *    it again. Otherwise one boot might report a model as confirmed, and the next lose that.
 *
 * docs/formats/flash.md has the bytes, and docs/design/receiver.md says how many cuts this
 * survives. firmware/tests/state_log.pml is a model of this file: change the two together.
 */
#include "receiver_internal.h"

#define MAGIC 0x545342u         /* "BST", and then the version */
#define CRC_RESIDUE 0x2144DF1Cu /* the CRC of any bytes that end in their own CRC */
#define FIRST_LEAP 2u           /* past a torn record behind the newest one that boot could read */
#define SERIAL_LEAP 256u        /* past every torn record that boot could not read */
#define BANKS_TRIED 3
#ifndef REREADS /* the tests also do without, as if torn cells did not waver within a boot */
#define REREADS 32
#endif
#define GLITCHES 2 /* among them, for which a whole record is not given up */
#define HAS_CHECKPOINTS (BLOB_WITH_RESUME || BLOB_WITH_ONE_SLOT)

static uint32_t page_of(uint32_t at) { return at / STATE_PAGE * STATE_PAGE; }

static int is_first(const blob_partition_memory *p, uint32_t at) {
    return (at & (p->bank - 1)) == RECORDS_AT;
}

/* The next offset that shares no write unit with the record at `at`. */
NOT_INLINED static uint32_t after(const blob_partition_memory *p, uint32_t at) {
    return (at | (p->layout->state.flash->write_size - 1) | (RECORD_SIZE - 1)) + 1;
}

/* Firmware that lacks a codec must not take up that codec's state. */
static uint32_t decoder_crc(const blob_receiver *r) {
    return blob_crc32(blob_patch_codec(&r->patch.decoder), &r->patch.decoder, RECORDS_AT);
}

blob_status blob_load_decoder(blob_receiver *r, const blob_partition_memory *p) {
    TRY(blob_area_read(&p->layout->state, page_of(p->at), &r->patch.decoder, RECORDS_AT));
    return decoder_crc(r) == p->record.journal.decoder_crc ? BLOB_OK : BLOB_E_HASH;
}

/* A record that vouches for its bank must be no torn one, nor in a bank whose erase was cut. */
static int is_steady(const blob_area *area, uint32_t at, const blob_record *record) {
    blob_record again;
    uint32_t left, bad = 0;
    for (left = REREADS; left; left--) {
        if (blob_area_read(area, at, &again, RECORD_SIZE) || memcmp(&again, record, RECORD_SIZE)) {
            if (++bad > GLITCHES) return 0;
        }
    }
    return 1;
}

/* Finds the newest sound record, and the newest that is not the first of its bank. Going
 * backwards meets few records that are newer than all before them, and only those are read again.
 */
static void scan(blob_partition_memory *p, blob_record *anchor) {
    const blob_area *area = &p->layout->state;
    uint32_t at;
    p->bank = bank_size(area);
    p->at = area->size - RECORD_SIZE;
    anchor->serial = 0;
    for (at = area->size; (at -= RECORD_SIZE) != 0;) {
        blob_record record;
        if (at % STATE_PAGE < RECORDS_AT || blob_area_read(area, at, &record, RECORD_SIZE) ||
            (record.magic & 0xFFFFFFu) != MAGIC || record.serial < anchor->serial ||
            blob_crc32(0, &record, RECORD_SIZE) != CRC_RESIDUE) {
            continue;
        }
        if (!is_first(p, at)) {
            if (!is_steady(area, at, &record)) continue;
            *anchor = record;
            p->anchor = at;
        }
        if (record.serial >= p->record.serial) {
            p->record = record;
            p->at = at;
        }
    }
    if (!anchor->serial) p->anchor = p->at;
}

/* A boot that could not read this lone record may have begun to erase its bank. Either its decoder
 * state is in RAM from now on, or the record is passed over. */
static void secure_decoder(blob_receiver *r, blob_partition_memory *p, blob_record *anchor) {
    if (blob_load_decoder(r, p) == BLOB_OK) {
        p->record.journal.has_decoder = DECODER_IN_RAM;
    } else {
        anchor->serial = p->record.serial;
        p->record = *anchor;
        p->at = p->anchor;
    }
}

void blob_load_record(blob_receiver *r, blob_partition_memory *p) {
    blob_record anchor;
    scan(p, &anchor);
    if (p->record.magic >> 24 > BLOB_STATE_VERSION) {
        memset(&p->record, 0, RECORD_SIZE);
        p->newer = p->fault = BLOB_E_STATE_NEWER;
    }
    if (!p->record.serial || p->record.repeat) return;
    if (HAS_CHECKPOINTS && p->record.journal.has_decoder && p->at != p->anchor) {
        secure_decoder(r, p, &anchor);
    }
    /* The record may be torn, and what this boot reports, the next must not take back. */
    (void)blob_settle(r, p);
}

/* A record's decoder state is always in its own page, so an old one moves along with the log. */
static blob_status carry_decoder(blob_receiver *r, const blob_partition_memory *p, uint32_t page,
                                 blob_journal *journal) {
    const blob_area *area = &p->layout->state;
    uint32_t at;
    for (at = 0; at < RECORDS_AT; at += r->chunk) {
        if (blob_area_read(area, page_of(p->at) + at, r->spare, r->chunk)) {
            /* A transfer can start again. An update in place cannot. */
            if (journal->stage == PASS_APPLY) return BLOB_E_READ;
            journal->has_decoder = DECODER_NONE;
            break;
        }
        TRY(blob_area_program(r, area, page + at, r->spare, r->chunk));
    }
    return BLOB_OK;
}

static blob_status open_page(blob_receiver *r, const blob_partition_memory *p, uint32_t page,
                             blob_journal *journal, int checkpoint) {
    const blob_area *area = &p->layout->state;
    if (!HAS_CHECKPOINTS || !journal->has_decoder) return BLOB_OK;
    if (!checkpoint) return carry_decoder(r, p, page, journal);
    journal->decoder_crc = decoder_crc(r);
    return blob_area_program(r, area, page, &r->patch.decoder, RECORDS_AT);
}

/* The serial rises even if the write fails, since the record may yet be readable. */
static blob_status put_record(blob_receiver *r, blob_partition_memory *p, uint32_t at,
                              blob_record *next, uint32_t leap) {
    next->magic = MAGIC | (uint32_t)BLOB_STATE_VERSION << 24;
    p->record.serial += leap;
    next->serial = p->record.serial;
    next->crc = blob_crc32(0, next, offsetof(blob_record, crc));
    return blob_area_program(r, &p->layout->state, at, next, RECORD_SIZE);
}

/* Writes the record at `at`, or from there in a new page, or a new bank, as `at` implies. */
static blob_status write_at(blob_receiver *r, blob_partition_memory *p, uint32_t at,
                            blob_record *next, int checkpoint) {
    const blob_area *area = &p->layout->state;
    uint32_t leap = 1;
    if (!(at & (p->bank - 1))) {
        TRY(blob_area_erase(r, area, at, p->bank));
        leap = FIRST_LEAP;
    }
    if (at % STATE_PAGE == 0) {
        TRY(open_page(r, p, at, &next->journal, checkpoint));
        at += RECORDS_AT;
    }
    for (;; at = after(p, at), leap = SERIAL_LEAP) {
        TRY(put_record(r, p, at, next, leap));
        if (!is_first(p, at)) break;
        next->repeat = 1;
    }
    p->at = p->anchor = at;
    return BLOB_OK;
}

static blob_status append(blob_receiver *r, blob_partition_memory *p, blob_record *next,
                          uint8_t repeat) {
    const blob_area *area = &p->layout->state;
    int checkpoint = next->journal.has_decoder == DECODER_IN_RAM;
    uint32_t bank = p->bank, tries;
    uint32_t at = after(p, checkpoint ? p->at | (STATE_PAGE - 1) : p->at), last = p->at;
    if (p->newer) return BLOB_E_STATE_NEWER;
    if (checkpoint) next->journal.has_decoder = DECODER_IN_PAGE;
    for (tries = 0; tries < BANKS_TRIED; tries++) {
        if (!p->settled || !(at & (bank - 1))) {
            do {
                at = (last | (bank - 1)) + 1;
                last = at = at < area->size ? at : 0;
            } while ((at ^ p->at) < bank || (at ^ p->anchor) < bank);
        }
        next->repeat = repeat;
        p->settled = write_at(r, p, at, next, checkpoint) == BLOB_OK;
        if (p->settled) {
            if (next != &p->record) p->record = *next;
            return BLOB_OK;
        }
    }
    return BLOB_E_WRITE;
}

blob_status blob_commit(blob_receiver *r, blob_partition_memory *p, blob_record *next) {
    TRY(append(r, p, next, 0));
    /* A repeat saves the next boot a commit, which in mid-update it would make anyway. */
    if (!next->repeat && next->journal.stage == PASS_NONE) (void)append(r, p, next, 1);
    return BLOB_OK;
}

blob_status blob_settle(blob_receiver *r, blob_partition_memory *p) {
    return blob_commit(r, p, &p->record);
}
