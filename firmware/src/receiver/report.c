/* What a partition holds and can take, for the application and for a host. */
#include "receiver_internal.h"

static const uint8_t *hash_of(const blob_source_memory *source) {
    return source && source->size ? source->hash : NULL;
}

static void describe_room(const blob_receiver *r, const blob_partition_memory *p,
                          blob_report *report) {
    const blob_source_memory *target = blob_target(p);
    report->target_slot = (uint8_t)target->index;
    report->target = hash_of(target);
    report->target_size = target->size;
    report->capacity = target->area->size - BLOB_RELEASE_MAX;
    report->direct = 1;
    if (has_one_slot(p)) {
        report->window = blob_window(p->layout);
        report->staging = p->layout->staging.size - (uint32_t)sizeof(blob_head);
        report->direct = p->active != target || r->config->allow & BLOB_ALLOW_OVERWRITE;
    }
}

static void describe_failure(const blob_partition_memory *p, blob_report *report) {
    const blob_source_memory *dropped = p->faulty;
    report->reason = p->fault;
    if (!p->fault) {
        report->reason = p->record.reason;
        report->detail = p->record.detail;
        dropped = p->record.slot_state[0] == SLOT_DROPPED ? p->sources : NULL;
        if (p->record.slot_state[1] == SLOT_DROPPED) dropped = p->sources + 1;
    }
    report->dropped = hash_of(dropped);
}

static void describe_key(const blob_receiver *r, const blob_partition_memory *p, uint32_t key,
                         blob_key_report *report) {
    if (!r->config->keys[key]) return;
    report->id = r->key_ids[key];
    report->floor = p->record.floors[key].sequence;
    report->retired = (uint8_t)blob_is_retired(r, key);
}

blob_status blob_describe(const blob_receiver *r, uint32_t partition, blob_report *report) {
    const blob_partition_memory *p = blob_partition_at(r, partition);
    uint32_t key;
    memset(report, 0, sizeof *report);
    if (!p) return BLOB_E_RANGE;
    report->source = BLOB_SOURCE_NONE;
    if (p->active) {
        report->source = (uint8_t)p->active->index;
        report->active = p->active->hash;
        report->active_size = p->active->size;
        report->sequence = p->active->sequence;
    }
    report->confirmed = hash_of(p->confirmed);
    report->pending = hash_of(p->pending);
    report->builtin = hash_of(&p->sources[BLOB_SOURCE_BUILTIN]);
    report->trial = p->active != p->confirmed;
    report->updating =
        p->record.journal.stage != PASS_NONE || (is_applying(r) && r->job.partition == p);
    for (key = 0; key < BLOB_KEYS; key++) describe_key(r, p, key, &report->keys[key]);
    describe_room(r, p, report);
    describe_failure(p, report);
    return BLOB_OK;
}
