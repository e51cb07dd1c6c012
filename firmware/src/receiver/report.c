/* What a partition holds and can take, for the application and for a host. */
#include "receiver_internal.h"

static const uint8_t *hash_of(const blob_partition_memory *p, uint32_t source) {
    return source != BLOB_SOURCE_NONE && p->sources[source].known ? p->sources[source].hash : NULL;
}

static void describe_room(const blob_receiver *r, const blob_partition_memory *p,
                          blob_report *report) {
    const blob_partition *layout = p->layout;
    uint32_t slot = blob_target_slot(p);
    report->target_slot = (uint8_t)slot;
    report->target = hash_of(p, slot);
    if (report->target) report->target_size = p->record.blob_size[slot];
    report->capacity = layout->slots[slot].size - BLOB_RELEASE_MAX;
    report->direct = 1;
    if (has_one_slot(p)) {
        report->window = blob_window(layout);
        report->staging = layout->staging.size - (uint32_t)sizeof(blob_head);
        report->direct = p->active != 0 || r->config->allow & BLOB_ALLOW_OVERWRITE;
    }
}

static void describe_failure(const blob_partition_memory *p, blob_report *report) {
    uint32_t slot;
    if (p->fault) {
        report->reason = p->fault;
        report->dropped = hash_of(p, p->faulty);
        return;
    }
    report->reason = p->record.reason;
    report->detail = p->record.detail;
    for (slot = 0; slot < 2; slot++) {
        if (report->reason && p->record.slot_state[slot] == SLOT_DROPPED) {
            report->dropped = hash_of(p, slot);
        }
    }
}

blob_status blob_describe(const blob_receiver *r, uint32_t partition, blob_report *report) {
    const blob_partition_memory *p = blob_partition_at(r, partition);
    uint32_t key;
    memset(report, 0, sizeof *report);
    if (!p) return BLOB_E_RANGE;
    report->source = p->active;
    report->active = hash_of(p, p->active);
    report->confirmed = hash_of(p, p->confirmed);
    report->pending = hash_of(p, p->pending);
    report->builtin = hash_of(p, BLOB_SOURCE_BUILTIN);
    report->active_size = p->layout->builtin_size;
    if (p->active < BLOB_SOURCE_BUILTIN) {
        report->active_size = p->record.blob_size[p->active];
        report->sequence = p->sources[p->active].sequence;
    }
    report->trial = p->active != p->confirmed;
    report->updating =
        p->record.journal.stage != PASS_NONE || (blob_is_applying(r) && r->job.partition == p);
    for (key = 0; key < BLOB_KEYS; key++) {
        if (!r->config->keys[key]) continue;
        report->keys[key].id = r->key_ids[key];
        report->keys[key].floor = p->record.floors[key].sequence;
        report->keys[key].retired = (uint8_t)blob_is_retired(r, key);
    }
    describe_room(r, p, report);
    describe_failure(p, report);
    return BLOB_OK;
}
