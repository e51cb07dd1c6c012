/* Each turn takes the row that explains most of what is left, and then removes that row's
 * direction from all the others. The directions form a triangle, which gives the weights. */
#include "taps.h"

#include <math.h>

#define RIDGE 1e-3f /* keeps rows that are nearly alike from getting huge, opposite weights */

static void solve(float axes[][TAPS_REACH], const uint32_t *chosen, const float *lengths,
                  const float *shares, uint32_t count, float *taps) {
    uint32_t turn = count, later;
    while (turn--) {
        float rest = shares[turn];
        for (later = turn + 1; later < count; later++) {
            rest -= axes[turn][chosen[later]] * taps[2 * later + 1];
        }
        taps[2 * turn + 1] = rest / lengths[turn];
    }
}

double choose_taps(tap_candidates rows, uint32_t width, double energy, double floor, double price,
                   float *taps) {
    float overlap[TAPS_REACH], room[TAPS_REACH], least[TAPS_REACH], axes[BP_ROW_TAPS][TAPS_REACH];
    float lengths[BP_ROW_TAPS], shares[BP_ROW_TAPS];
    uint32_t chosen[BP_ROW_TAPS], turn, earlier, i;
    double saved = 0;
    for (i = 0; i < rows.count; i++) {
        overlap[i] = rows.products[i];
        room[i] = rows.gram[i * rows.stride + i] * (1 + RIDGE) + RIDGE;
        least[i] = RIDGE * room[i];
    }
    for (turn = 0; turn < BP_ROW_TAPS; turn++) {
        float most = 0, *axis = axes[turn];
        uint32_t best = 0;
        double after, saving;
        for (i = 0; i < rows.count; i++) {
            if (overlap[i] * overlap[i] > most * room[i]) {
                most = overlap[i] * overlap[i] / room[i];
                best = i;
            }
        }
        after = fmax(energy - most, floor);
        saving = width / 2.0 * log2(energy / after) - price;
        if (!(most > 0 && saving > 0)) {
            break;
        }
        saved += saving;
        energy = after;
        chosen[turn] = best;
        taps[2 * turn] = (float)(rows.count - best);
        lengths[turn] = sqrtf(room[best]);
        shares[turn] = overlap[best] / lengths[turn];
        for (i = 0; i < rows.count; i++) {
            axis[i] = rows.gram[best * rows.stride + i];
        }
        for (earlier = 0; earlier < turn; earlier++) {
            float part = axes[earlier][best];
            for (i = 0; i < rows.count; i++) {
                axis[i] -= axes[earlier][i] * part;
            }
        }
        for (i = 0; i < rows.count; i++) {
            axis[i] /= lengths[turn];
            overlap[i] -= axis[i] * shares[turn];
            room[i] -= axis[i] * axis[i];
            room[i] = room[i] > least[i] ? room[i] : least[i];
        }
        overlap[best] = 0;
    }
    solve(axes, chosen, lengths, shares, turn, taps);
    return saved;
}
