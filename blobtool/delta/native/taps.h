/* Chooses the earlier rows that best predict a row's change, by orthogonal least squares. */
#ifndef TAPS_H
#define TAPS_H

#include "patch/patch_state.h"

#define TAPS_REACH 256

/* What is known of the rows that may be tapped. Index 0 is the one that is furthest back. */
typedef struct {
    const float *gram;     /* their products with each other, `stride` apart */
    const float *products; /* and with the row to predict */
    uint32_t count, stride;
} tap_candidates;

/* `energy` is the row's sum of squares, which cannot fall below `floor`, and a tap has to save
 * `price` bits. Fills in up to BP_ROW_TAPS pairs of rows back and weight. Returns the bits that
 * they save beyond their price. */
double choose_taps(tap_candidates rows, uint32_t width, double energy, double floor, double price,
                   float *taps);

#endif
