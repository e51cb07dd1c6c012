#include "power_cuts.h"

#include <string.h>

#define MOST_CUTS 5         /* in one telling of a story */
#define RESEND_LIMIT 12288u /* 16 KiB, less what a link has in flight */
#define LOCAL_SIZE 700u
#define MOST_ROUNDS 8

/* What the application and the host know for certain, across boots. */
typedef struct {
    rig *device;
    const cut_story *story;
    cut_tally *tally;
    uint32_t random;
    uint32_t saved, saving; /* the step counts of the last save that was seen, and that began */
    uint8_t confirming, confirmed, reverted, received;
} witness;

/* Once the power is off, what the receiver says no longer counts. */
static int expect(witness *w, int holds, const char *promise) {
    if (w->device->chip.off) return 0;
    if (!holds && !w->tally->broken) w->tally->broken = promise;
    return holds;
}

static uint32_t draw(witness *w, uint32_t below) {
    w->random = w->random * 1664525u + 1013904223u;
    return (uint32_t)((uint64_t)w->random * below >> 32);
}

static int is_model(witness *w, const blob_model *model, const rig_bytes *blob) {
    return model->size && model->size == blob->size &&
           rig_holds(w->device, model->data, blob->bytes, blob->size);
}

static int has_one_slot(const witness *w) { return !w->device->partitions[0].slots[1].size; }

/* Weights that tell which save they are from. */
static void fill_local(uint8_t *bytes, uint32_t steps) {
    uint32_t i;
    for (i = 0; i < LOCAL_SIZE; i++) bytes[i] = (uint8_t)(i * 7 + steps * 13);
}

static int save_local(witness *w, uint32_t size) {
    uint8_t bytes[LOCAL_SIZE];
    blob_piece piece = {bytes, size};
    blob_status status;
    fill_local(bytes, ++w->saving);
    status = blob_local_save(w->device->receiver, 0, &piece, 1, w->saving, 0);
    if (!expect(w, status == BLOB_OK, "a save works")) return 0;
    w->saved = w->saving;
    return 1;
}

static int check_local(witness *w) {
    uint8_t bytes[LOCAL_SIZE];
    blob_local local;
    blob_status status = blob_local_open(w->device->receiver, 0, &local);
    if (status == BLOB_E_NO_LOCAL && !w->saved) return 1;
    fill_local(bytes, local.steps);
    if (!expect(w,
                status == BLOB_OK && local.steps >= w->saved && local.steps <= w->saving &&
                    rig_holds(w->device, local.data, bytes, local.size),
                "the local area holds the old weights or the new")) {
        return 0;
    }
    w->saved = local.steps;
    return 1;
}

static int check_model(witness *w) {
    const cut_story *story = w->story;
    blob_report report;
    blob_model model;
    int is_old, is_next, settled, lost;
    blob_describe(w->device->receiver, 0, &report);
    blob_hold(w->device->receiver, 0, &model);
    is_old = is_model(w, &model, &story->old);
    is_next = is_model(w, &model, &story->next);
    blob_let_go(w->device->receiver, &model);
    settled = is_next && !report.trial;
    if (settled && !w->device->chip.off) w->confirmed = 1; /* a host may now have seen it */
    lost = !report.active && story->overwrites && (report.updating || report.pending);
    return expect(w, is_old || is_next || lost, "the device has the old model or the new") &&
           expect(w, !w->confirmed || settled, "a confirmed model stays") &&
           expect(w, w->confirming || !settled, "only the application confirms") &&
           expect(w, !report.trial || has_one_slot(w), "a trial ends at boot") &&
           expect(w, report.keys[0].floor == (settled ? story->next_floor : story->old_floor),
                  "the floor rises at confirm, and only then");
}

static int boot(witness *w) {
    rig *device = w->device;
    return expect(w, rig_boot(device) == BLOB_OK, "the receiver starts") &&
           expect(w, rig_finish(device) == BLOB_OK, "an update in place finishes by itself") &&
           check_model(w) && check_local(w);
}

/* The old model runs throughout, unless the update needs its slot. */
static int transfer(witness *w) {
    rig *device = w->device;
    const cut_story *story = w->story;
    blob_model model = {0};
    blob_status status;
    if (!story->overwrites) blob_hold(device->receiver, 0, &model);
    if (w->received) device->furthest = 0; /* a dropped trial is sent anew, not resumed */
    w->received = 0;
    device->piece = 1 + draw(w, 400);
    status = rig_send(device, story->update.bytes, story->update.size);
    if (device->resent > w->tally->most_resent) w->tally->most_resent = device->resent;
    if (!expect(w, status == BLOB_OK, "the update succeeds") ||
        !expect(w, device->resent <= RESEND_LIMIT, "resuming resends under 16 KiB") ||
        !expect(w, story->overwrites || is_model(w, &model, &story->old), "a held model stays")) {
        return 0;
    }
    blob_let_go(device->receiver, &model);
    return 1;
}

static int activate(witness *w) {
    blob_status status;
    w->received = 1;
    status = blob_activate(w->device->receiver, 0);
    if (status == BLOB_BUSY) status = rig_finish(w->device);
    return expect(w, status == BLOB_OK, "a pending model can be activated");
}

static int judge(witness *w) {
    blob_receiver *receiver = w->device->receiver;
    blob_model model;
    blob_hold(receiver, 0, &model);
    if (!expect(w, is_model(w, &model, &w->story->next), "a trial runs the new model")) return 0;
    blob_let_go(receiver, &model);
    if (w->story->reverts) {
        w->reverted = !blob_revert(receiver, 0, BLOB_E_SELF_TEST, 7) && !w->device->chip.off;
        return expect(w, w->reverted, "a revert works");
    }
    w->confirming = 1;
    w->confirmed = blob_confirm(receiver, 0) == BLOB_OK && !w->device->chip.off;
    return expect(w, w->confirmed, "a confirm works");
}

static int is_over(witness *w, const blob_report *report) {
    if (w->story->reverts) {
        return w->reverted && expect(w, report->reason == BLOB_E_SELF_TEST && report->detail == 7,
                                     "the host learns why a model was dropped");
    }
    return report->active && report->keys[0].floor == w->story->next_floor;
}

/* From a boot to the story's end. Gives 0 if the power fails or a promise is broken first. */
static int live(witness *w) {
    int round, going = boot(w);
    for (round = 0; going; round++) {
        blob_report report;
        blob_describe(w->device->receiver, 0, &report);
        if (is_over(w, &report)) return save_local(w, LOCAL_SIZE);
        going =
            expect(w, round < MOST_ROUNDS, "the story ends") && (report.trial     ? judge(w)
                                                                 : report.pending ? activate(w)
                                                                                  : transfer(w));
    }
    return 0;
}

static void check_chip(witness *w) {
    if (w->device->chip.violation) w->tally->broken = w->device->chip.violation;
}

/* Recovery is at its most delicate in its first operations, so most later cuts land there. */
static uint32_t next_cut(witness *w) {
    static const uint32_t reaches[] = {4, 4, 20, 60};
    uint32_t kind = draw(w, 6);
    if (kind == 5) return 0;
    return 1 + draw(w, kind < 4 ? reaches[kind] : w->tally->operations);
}

static void tell(witness w, uint32_t first_cut) {
    nor *chip = &w.device->chip;
    uint32_t cuts = 0;
    rig_restore(w.device);
    chip->random = w.random += first_cut * 2654435761u;
    chip->cut_in = first_cut;
    while (!live(&w) && !w.tally->broken) {
        w.tally->cuts++;
        w.tally->cuts_in_recovery += cuts > 0;
        chip->cut_in = ++cuts < MOST_CUTS ? next_cut(&w) : 0;
    }
    chip->cut_in = 0;
    if (!w.tally->broken && boot(&w)) {
        blob_report report;
        blob_describe(w.device->receiver, 0, &report);
        expect(&w, is_over(&w, &report), "the story's end lasts");
    }
    check_chip(&w);
    if (w.tally->broken) w.tally->broken_at = first_cut;
}

static witness open_story(rig *device, const cut_story *story, uint32_t seed, cut_tally *tally) {
    witness w;
    memset(&w, 0, sizeof w);
    memset(tally, 0, sizeof *tally);
    w.device = device;
    w.story = story;
    w.tally = tally;
    device->chip.random = w.random = seed;
    if (boot(&w)) save_local(&w, LOCAL_SIZE / 2);
    return w;
}

void cut_through(rig *device, const cut_story *story, uint32_t sample, uint32_t seed,
                 cut_tally *tally) {
    witness start = open_story(device, story, seed, tally);
    nor *chip = &device->chip;
    uint32_t cut, stride = 1;
    rig_save(device);
    chip->programs = chip->erases = 0;
    tell(start, 0);
    tally->operations = chip->programs + chip->erases;
    if (sample && sample < tally->operations) stride = tally->operations / sample;
    for (cut = 1 + seed % stride; cut <= tally->operations && !tally->broken; cut += stride) {
        tell(start, cut);
    }
}

void cut_storm(rig *device, const rig_bytes *model, uint32_t lives, uint32_t seed,
               cut_tally *tally) {
    cut_story story;
    witness w;
    memset(&story, 0, sizeof story);
    story.old = *model;
    w = open_story(device, &story, seed, tally);
    while (tally->cuts < lives && !tally->broken) {
        uint32_t erases = 4096 / device->chip.flash.sector_size;
        device->chip.cut_in = 1 + draw(&w, (erases + 3) * (draw(&w, 4) ? 1 : 4));
        if (boot(&w)) {
            while (save_local(&w, 1)) continue;
        }
        check_chip(&w);
        tally->cuts++;
        tally->cuts_in_recovery += tally->cuts > 1;
    }
    device->chip.cut_in = 0;
}
