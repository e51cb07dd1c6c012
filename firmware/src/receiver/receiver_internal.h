/* What the receiver's files share. Private to src/receiver/. */
#ifndef BLOB_RECEIVER_INTERNAL_H
#define BLOB_RECEIVER_INTERNAL_H

#include <stddef.h>
#include <string.h>

#include "blob_decryption.h"

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The receiver stores its structs as they are, so it needs a little-endian processor."
#endif

#define STATE_PAGE 4096u /* a decoder's state, then records; also the smallest bank */
#define SMALLEST_SECTOR 128u
#define RECORD_SIZE 128u
#define RECORDS_AT 3072u

typedef char record_is_as_specified[sizeof(blob_record) == RECORD_SIZE ? 1 : -1];
typedef char head_is_as_specified[sizeof(blob_head) == 460 ? 1 : -1];
typedef char decoder_fits_its_page[sizeof(blob_patch) == RECORDS_AT ? 1 : -1];

/* For functions that GCC makes longer by copying them into their callers. */
#ifdef __GNUC__
#define NOT_INLINED __attribute__((noinline))
#else
#define NOT_INLINED
#endif

/* Returns from the calling function unless the status is BLOB_OK. */
#define TRY(call)                                \
    do {                                         \
        blob_status tried = (blob_status)(call); \
        if (tried != BLOB_OK) return tried;      \
    } while (0)

enum { SLOT_EMPTY, SLOT_PENDING, SLOT_TRIAL, SLOT_CONFIRMED, SLOT_PREVIOUS, SLOT_DROPPED };

/* Where a pass over the patch puts its output. All but PASS_DRY are also the journal's stages. */
enum {
    PASS_NONE,
    PASS_DIRECT, /* decodes the transfer into a slot */
    PASS_STAGE,  /* copies the transfer into staging */
    PASS_APPLY,  /* decodes staging into scratch, and from there into the slot */
    PASS_DRY     /* decodes staging into scratch and a hash */
};

/* From PHASE_SALVAGE on, the journal belongs to the job. */
enum {
    PHASE_IDLE,
    PHASE_RELEASE,
    PHASE_HEADER,
    PHASE_CHECK_BASE,
    PHASE_CHECK_TARGET,
    PHASE_START,
    PHASE_SALVAGE,
    PHASE_WRITE,
    PHASE_CHECK_RESULT,
    PHASE_CHECK_STAGED,
    PHASE_DRAIN
};

/* journal.has_decoder. The last is never in flash. */
enum { DECODER_NONE, DECODER_IN_PAGE, DECODER_IN_RAM };

#define STAGED                                                                         \
    1 /* with one slot, what is kept about the second slot describes the staged update \
       */

static inline uint32_t least(uint32_t a, uint32_t b) { return a < b ? a : b; }

static inline int has_one_slot(const blob_partition_memory *p) {
    return BLOB_WITH_ONE_SLOT && !p->layout->slots[1].size;
}

static inline blob_decryption *decryption_of(const blob_receiver *r) {
    return BLOB_WITH_DECRYPTION ? r->config->decryption : NULL;
}

static inline int in_pass(const blob_receiver *r, uint32_t pass) {
    return BLOB_WITH_ONE_SLOT ? r->job.pass == pass : pass == PASS_DIRECT;
}

static inline int is_applying(const blob_receiver *r) {
    return in_pass(r, PASS_APPLY) && r->job.phase != PHASE_IDLE;
}

static inline int uses_ring(const blob_receiver *r) {
    return in_pass(r, PASS_DRY) || in_pass(r, PASS_APPLY);
}

/* Where the pass writes; its payload, a blob or a patch's body; and that with what follows it. */
static inline const blob_area *destination(const blob_receiver *r) {
    if (in_pass(r, PASS_DIRECT)) return r->job.target->area;
    return uses_ring(r) ? &r->job.partition->layout->scratch : &r->job.partition->layout->staging;
}

static inline uint32_t payload_size(const blob_receiver *r) {
    return in_pass(r, PASS_STAGE) ? r->head.patch.body_size : r->job.release.blob_size;
}

static inline uint32_t output_size(const blob_receiver *r) {
    if (in_pass(r, PASS_STAGE)) return payload_size(r) + (uint32_t)sizeof r->head;
    return payload_size(r) + (in_pass(r, PASS_DRY) ? 0u : r->job.release.size);
}

/* areas.c. Offsets count from the area's start. */
/* memcpy, which a compiler would unroll into longer code for a small, fixed size. */
void blob_copy(void *to, const void *from, uint32_t size);
uint32_t blob_crc32(uint32_t crc, const void *bytes, uint32_t size);
const uint8_t *blob_area_mapped(const blob_area *area);
uint32_t blob_area_sector(const blob_area *area, uint32_t offset);
uint32_t blob_largest_sector(const blob_area *area);
blob_status blob_area_read(const blob_area *area, uint32_t offset, void *to, uint32_t size);
blob_status blob_source_read(const blob_source_memory *source, uint32_t offset, uint8_t *to,
                             uint32_t size);
/* Erases the sectors that start in the range. */
blob_status blob_area_erase(blob_receiver *r, const blob_area *area, uint32_t offset,
                            uint32_t size);
/* Programs through the spare half, and pads the end to a whole write unit. Unless `from` is the
 * spare half, it reads the bytes back. */
blob_status blob_area_program(blob_receiver *r, const blob_area *area, uint32_t offset,
                              const void *from, uint32_t size);
/* Both, for writing an area from front to back. */
blob_status blob_area_append(blob_receiver *r, const blob_area *area, uint32_t offset,
                             const void *from, uint32_t size);
/* These two give BLOB_BUSY until they are done, and count in job.cursor, from 0 and back to 0.
 * The digest is left in the spare half. If its first `compared` bytes are not those of `hash`, the
 * result is BLOB_E_HASH. */
blob_status blob_hash_step(blob_receiver *r, const blob_source_memory *source, const uint8_t *hash,
                           uint32_t compared);
blob_status blob_area_copy_step(blob_receiver *r, const blob_area *from, uint32_t from_offset,
                                const blob_area *to, uint32_t to_offset, uint32_t size);

/* update.c */
void blob_skip_to(blob_input *input, uint32_t offset); /* drops what lies before `offset` */
blob_status blob_step_plain(blob_receiver *r, blob_input *input); /* blob_step, past decryption */

/* layout.c */
blob_status blob_check_layout(blob_receiver *r);

static inline uint32_t bank_size(const blob_area *area) {
    return ((blob_largest_sector(area) - 1) | (STATE_PAGE - 1)) + 1;
}

/* records.c */
void blob_load_record(blob_receiver *r, blob_partition_memory *p);
/* Makes `next` the partition's record, in flash and then in RAM. With a journal that says
 * DECODER_IN_RAM, that state is saved too. Commit before any erase that an older
 * record would mind. */
blob_status blob_commit(blob_receiver *r, blob_partition_memory *p, blob_record *next);
blob_status blob_settle(blob_receiver *r, blob_partition_memory *p); /* commits p->record */
blob_status blob_load_decoder(blob_receiver *r, const blob_partition_memory *p);

/* trust.c. The release is job.release, and its signer job.key. */
void blob_match_floors(const blob_receiver *r, blob_record *record);
int blob_is_retired(const blob_receiver *r, uint32_t key);
blob_status blob_check_signature(blob_receiver *r);
blob_status blob_check_fit(const blob_receiver *r, const blob_partition_memory *p);
blob_status blob_check_floor(const blob_receiver *r, const blob_partition_memory *p,
                             const blob_source_memory *source);
void blob_raise_floor(blob_record *record, const blob_source_memory *source);
void blob_note_release(const blob_receiver *r, blob_source_memory *source);

/* models.c */
blob_partition_memory *blob_partition_at(const blob_receiver *r, uint32_t partition);
blob_source_memory *blob_target(const blob_partition_memory *p);
void blob_fall_back(blob_partition_memory *p); /* to the built-in model, or to none */

/* The phases of an update. Each gives BLOB_BUSY to go on, having set job.phase if it is over. */
blob_status blob_run_phase(blob_receiver *r);         /* phases.c */
blob_status blob_take_head(blob_receiver *r);         /* head.c */
blob_status blob_admit_release(blob_receiver *r);     /* admission.c */
blob_status blob_admit_patch(blob_receiver *r);       /* admission.c */
blob_status blob_start(blob_receiver *r);             /* resume.c */
blob_status blob_salvage_step(blob_receiver *r);      /* resume.c */
blob_status blob_write_step(blob_receiver *r);        /* output.c */
blob_status blob_check_staged_step(blob_receiver *r); /* one_slot.c */
blob_status blob_drain_step(blob_receiver *r);        /* one_slot.c */

/* admission.c */
blob_status blob_find_base(blob_receiver *r);

/* resume.c */
blob_status blob_checkpoint(blob_receiver *r);
blob_status blob_checkpoint_if_due(blob_receiver *r);

/* output.c */
int blob_is_kept(const blob_receiver *r, uint32_t offset);

/* one_slot.c */
#if BLOB_WITH_ONE_SLOT
uint32_t blob_window(const blob_partition *layout);
uint32_t blob_ring_offset(const blob_receiver *r, uint32_t offset);
blob_status blob_choose_staging(blob_receiver *r);
blob_status blob_start_dry_run(blob_receiver *r);
blob_status blob_end_dry_run(blob_receiver *r);
blob_status blob_start_applying(blob_receiver *r, blob_partition_memory *p);
void blob_stop_applying(blob_receiver *r, blob_status failure);
#else /* calls to these are in dead branches, which an unoptimised build may still link */
#define blob_window(layout) 0u
#define blob_ring_offset(r, offset) 0u
#define blob_choose_staging(r) BLOB_E_CONFIG
#define blob_start_dry_run(r) BLOB_E_CONFIG
#define blob_end_dry_run(r) BLOB_E_CONFIG
#define blob_start_applying(r, p) BLOB_E_CONFIG
#define blob_stop_applying(r, failure) ((void)0)
#endif

#endif
