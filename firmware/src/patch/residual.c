/* Residuals, under a distribution that is computed and so takes no bytes to learn.
 *
 * An old weight stands for a value anywhere in its rounding interval, and training moved that by a
 * Student-t amount. So the chance that the new weight is n or more steps from the prediction is a
 * difference of two values of the t distribution's excess, E[max(t - z, 0)].
 */
#include "patch_state.h"

#define KNOTS 48
#define KNOT_BITS 9 /* z is in 2048ths of the spread, with a knot at every quarter */
#define TOO_THIN 24 /* below this mass, the table is too coarse to divide by */

/* For 24, 8, 4 and 2 degrees of freedom, each with a median size of 0.845, and cut off at 12. */
static const uint16_t excess_at[BP_SHAPES][KNOTS + 1] = {
    {33313, 25774, 19513, 14453, 10473, 7428, 5159, 3513, 2347, 1541, 996, 634, 399,
     248,   153,   93,    57,    34,    21,   12,   7,    4,    3,    2,   1,   1,
     0,     0,     0,     0,     0,     0,    0,    0,    0,    0,    0,   0,   0,
     0,     0,     0,     0,     0,     0,    0,    0,    0,    0},
    {34646, 27113, 20868, 15820, 11837, 8762, 6433, 4696, 3416, 2482, 1804, 1315, 961,
     706,   521,   387,   289,   218,   165,  126,  96,   74,   58,   45,   36,   28,
     22,    18,    14,    11,    9,     8,    6,    5,    4,    3,    3,    2,    2,
     1,     1,     1,     1,     1,     0,    0,    0,    0,    0},
    {37320, 29798, 23577, 18549, 14562, 11443, 9024, 7155, 5713, 4596, 3726, 3046, 2509,
     2082,  1741,  1465,  1240,  1056,  904,   777,  671,  582,  506,  442,  386,  339,
     298,   262,   230,   203,   179,   157,   138,  122,  107,  93,   81,   70,   60,
     52,    44,    36,    30,    23,    18,    13,   8,    4,    0},
    {45045, 37547, 31382, 26399, 22402, 19196, 16607, 14498, 12760, 11312, 10092, 9054, 8161,
     7387,  6710,  6113,  5585,  5113,  4689,  4307,  3961,  3646,  3358,  3094,  2851, 2627,
     2419,  2226,  2046,  1879,  1722,  1575,  1437,  1307,  1185,  1069,  960,   857,  759,
     666,   577,   493,   413,   336,   263,   193,   126,   62,    0},
};

static uint32_t excess(const uint16_t *table, uint32_t z) {
    uint32_t knot = z >> KNOT_BITS;
    if (knot >= KNOTS) {
        return 0;
    }
    table += knot;
    return table[0] - ((uint32_t)(table[0] - table[1]) * (z % (1u << KNOT_BITS)) >> KNOT_BITS);
}

static uint32_t within(uint32_t one, uint32_t margin) {
    return one < margin ? margin : one > BP_ONE - margin ? BP_ONE - margin : one;
}

/* part / whole as a probability that is at least 1/128 from certain. */
static uint32_t share(uint32_t part, uint32_t whole) {
    while (whole >> 16) {
        part >>= 3;
        whole >>= 3;
    }
    return within((part << 16) / (whole | 1), BP_ONE / 128);
}

/* Counts bins outwards from the first one, which holds `mass`, ends at z and leaves `beyond`. */
static uint32_t code_bins(bp_run *run, const uint16_t *table, uint32_t mass, uint32_t z,
                          uint32_t beyond, uint32_t bin, uint32_t known) {
    uint32_t count = 1;
    for (;; count++) {
        uint32_t next = excess(table, z += bin);
        uint32_t one;
        if (beyond - next < TOO_THIN) {
            break;
        }
        one = share(beyond - next, mass);
        run->surprise -= (int32_t)one;
        if (!bp_bit(run->state, one, KNOWN(known > count))) {
            return count;
        }
        run->surprise += BP_ONE;
        mass = beyond - next;
        beyond = next;
    }
    if (bp_flag(run->state, &run->state->has_tail, KNOWN(known > count))) {
        uint32_t rest = bp_number(run->state, BP_N_RESIDUAL, KNOWN(known - count - 1)) + 1;
        run->surprise += (int32_t)bp_bit_length(rest) * BP_ONE;
        count += rest;
    }
    return count;
}

/* Which bin, counted from the one that holds the mean. The mean is `lean` 256ths up from that
 * bin's middle, at most 128. */
static uint32_t code_bin(bp_run *run, const uint16_t *table, int32_t level, uint32_t lean,
                         uint32_t known) {
    uint32_t spread = (BP_ONE + ((uint32_t)level & (BP_ONE - 1))) << 1 >> (1 - (level >> 16));
    uint32_t bin = (1ul << 27) / spread;
    uint32_t z = bin * lean >> 8;
    uint32_t middle = excess(table, z);
    uint32_t above = excess(table, bin - z), below = excess(table, bin + z);
    uint32_t up = (z << 5) + middle - above, down = middle - below;
    uint32_t moves = within((uint32_t)((uint64_t)(up + down) * spread >> 16), 32);
    run->evidence = moves;
    run->surprise = -(int32_t)moves;
    if (!bp_bit(run->state, moves, KNOWN(known != 0))) {
        return 0;
    }
    run->surprise += BP_ONE;
    if (bp_bit(run->state, share(down, up + down), KNOWN(known >> 31))) {
        return 0 - code_bins(run, table, down, bin + z, below, bin, KNOWN(0 - known));
    }
    return code_bins(run, table, up, bin - z, above, bin, known);
}

uint32_t bp_residual(bp_run *run, uint32_t shape, int32_t level, uint32_t fraction,
                     uint32_t known) {
    uint32_t raw_bits = 0, first, mirror, bin;
    int32_t lean;
    if (shape >= BP_SHAPES) {
        run->surprise = 0;
        run->evidence = 0;
        first = fraction >> 7;
        return first + bp_number(run->state, BP_N_RESIDUAL, KNOWN(known - first));
    }
    level = bp_clamp_level(level);
    if (level >= BP_ONE) { /* Bins widen until the spread is one to two bins. */
        raw_bits = (uint32_t)level >> 16;
        level &= BP_ONE - 1;
        first = 1 - (1ul << (raw_bits - 1));
        lean = ((int32_t)fraction - 128) >> raw_bits;
    } else {
        first = fraction >> 7;
        lean = (int32_t)fraction - (int32_t)(first << 8);
    }
    mirror = lean < 0 ? 0 - 1u : 1;
    bin = mirror * code_bin(run, excess_at[shape], level, (uint32_t)lean * mirror,
                            KNOWN((uint32_t)((int32_t)(known - first) >> raw_bits) * mirror));
    if (!raw_bits) {
        return first + bin;
    }
    return first + (bin << raw_bits) + bp_raw(run->state, raw_bits, KNOWN(known - first));
}
