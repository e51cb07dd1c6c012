/* Symbols whose probabilities are learned as the patch goes: flags, small trees and numbers. */
#include "patch_state.h"

uint32_t bp_flag(bp_state *state, bp_odds *odds, uint32_t known) {
    static const uint8_t rate[16] = {128, 85, 64, 51, 43, 37, 32, 28,
                                     25,  22, 20, 18, 16, 14, 13, 12};
    uint32_t age = *odds & 15u;
    uint32_t one = (uint32_t)(*odds >> 4) ^ 2048;
    uint32_t bit = bp_bit(state, one << 4, known);
    if (bit) {
        one += ((4095 - one) * rate[age] + 255) >> 8;
    } else {
        one -= ((one - 1) * rate[age] + 255) >> 8;
    }
    *odds = (bp_odds)((one ^ 2048) << 4 | (age + (age < 15)));
    return bit;
}

uint32_t bp_tree(bp_state *state, bp_odds *odds, uint32_t depth, uint32_t known) {
    uint32_t node = 1, left = depth;
    while (left--) {
        node += node + bp_flag(state, &odds[node], KNOWN(known >> left & 1));
    }
    return node - (1ul << depth);
}

static uint32_t code_magnitude(bp_state *state, bp_number_model *model, uint32_t known) {
    uint32_t length =
        bp_tree(state, model->length, 5, KNOWN(known >> 30 ? 31 : bp_bit_length(known)));
    uint32_t value;
    if (length == 31) {
        return bp_raw(state, 32, known);
    }
    if (length < 5) {
        return length ? 1ul << (length - 1) | bp_raw(state, length - 1, known) : 0;
    }
    /* Offsets and sizes are mostly multiples of four. */
    value = 1ul << (length - 1) | bp_raw(state, length - 3, KNOWN(known >> 2)) << 2;
    return value | bp_tree(state, model->low, 2, known);
}

uint32_t bp_number(bp_state *state, uint32_t kind, uint32_t known) {
    bp_number_model *model = &state->numbers[kind];
    uint32_t rank = 0, value;
    while (rank < BP_RECENT &&
           !bp_flag(state, &model->is_recent[rank], KNOWN(known == model->recent[rank]))) {
        rank++;
    }
    if (rank < BP_RECENT) {
        value = model->recent[rank];
    } else {
        value = code_magnitude(state, model, KNOWN(known >> 31 ? 0 - known : known));
        if (value && bp_flag(state, &model->sign, KNOWN(known >> 31))) {
            value = 0 - value;
        }
    }
    if (rank > 1) {
        model->recent[2] = model->recent[1];
    }
    if (rank > 0) {
        model->recent[1] = model->recent[0];
    }
    model->recent[0] = value;
    return value;
}
