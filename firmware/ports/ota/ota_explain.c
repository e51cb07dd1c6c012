/* Puts blob_init's refusal of the flash partitions into words, with the sizes that would do. */
#include "blob_port.h"

#define SMALLEST_BANK 4096u

/* The ports give each area a flash of its own, with sectors of one size. */
static unsigned bank_size(const blob_area *area) {
    return area->flash->sector_size > SMALLEST_BANK ? area->flash->sector_size : SMALLEST_BANK;
}

static void log_size(const char *label, const blob_area *area, unsigned count, unsigned unit) {
    BLOB_LOG_ERROR("%s has %u bytes. It needs a multiple of %u, and at least %u", label,
                   (unsigned)area->size, unit, count * unit);
}

void blob_ota_explain(const blob_partition *partition, blob_status status) {
    const blob_area *slots = partition->slots, *scratch = &partition->scratch;
    if (status == BLOB_E_STATE_AREA) {
        log_size("blob_state", &partition->state, 3, bank_size(&partition->state));
    } else if (status == BLOB_E_LOCAL_AREA) {
        log_size("blob_local", &partition->local, 1, 2 * partition->local.flash->sector_size);
    } else if (status == BLOB_E_SCRATCH_AREA && scratch->size &&
               bank_size(scratch) < bank_size(slots)) {
        BLOB_LOG_ERROR("blob_scratch needs erase pages of %u bytes, as blob_slot0 has",
                       bank_size(slots));
    } else if (status == BLOB_E_SCRATCH_AREA) {
        log_size("blob_scratch", scratch, 2, bank_size(scratch->size ? scratch : slots));
    } else if (status == BLOB_E_AREA_SIZE) {
        BLOB_LOG_ERROR("blob_slot0 has %u bytes and %s has %u. Each needs at least %u",
                       (unsigned)slots[0].size, slots[1].size ? "blob_slot1" : "blob_staging",
                       (unsigned)(slots[1].size ? slots[1].size : partition->staging.size),
                       (unsigned)(slots[1].size ? BLOB_RELEASE_MAX : sizeof(blob_head)) + 1);
    } else {
        BLOB_LOG_ERROR("blob_init gave status %d: see blob_status.h", status);
    }
}
