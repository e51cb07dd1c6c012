/* The power-cut harness. It plays an application and a host through a story, cuts the power in one
 * write or erase and again during recovery, and checks the receiver's promises at every boot. */
#ifndef POWER_CUTS_H
#define POWER_CUTS_H

#include "rig.h"

/* The rig starts with `old` confirmed, or built in, and the story brings `next`. */
typedef struct {
    rig_bytes old, next, update;
    uint32_t old_floor, next_floor; /* of the first key */
    uint8_t reverts;                /* the application rejects the new model */
    uint8_t overwrites;             /* one slot, and a full image that is not staged */
} cut_story;

typedef struct {
    uint32_t operations; /* writes and erases in the story, without cuts */
    uint32_t cuts, cuts_in_recovery;
    uint32_t most_resent;
    const char *broken; /* NULL, or the first promise that was broken */
    uint32_t broken_at; /* the operation of the first cut, then */
} cut_tally;

/* Cuts first in every operation; or if `sample` is not 0, in about so many, evenly spread. */
void cut_through(rig *device, const cut_story *story, uint32_t sample, uint32_t seed,
                 cut_tally *tally);

/* A failing supply: `lives` boots in a row, each cut within its first few operations, while the
 * application tries to save its local weights. */
void cut_storm(rig *device, const rig_bytes *model, uint32_t lives, uint32_t seed,
               cut_tally *tally);

#endif
