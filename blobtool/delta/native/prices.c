#include "prices.h"

#include <math.h>

static uint16_t price_at[4096];

void prices_init(void) {
    uint32_t one;
    for (one = 1; one < 4096; one++) {
        price_at[one] = (uint16_t)(0.5 - BIT_PRICE * log2(one / 4096.0));
    }
}

static uint32_t price_of_flag(bp_odds odds, uint32_t bit) {
    uint32_t one = (uint32_t)(odds >> 4) ^ 2048;
    return price_at[bit ? one : 4096 - one];
}

static uint32_t price_of_tree(const bp_odds *odds, uint32_t depth, uint32_t value) {
    uint32_t price = 0, node = (value & ((1u << depth) - 1)) | 1u << depth;
    for (; node > 1; node >>= 1) {
        price += price_of_flag(odds[node >> 1], node & 1);
    }
    return price;
}

uint32_t price_of_op(const bp_state *state, uint32_t previous, uint32_t op) {
    return price_of_tree(state->next_op[previous], 3, op);
}

uint32_t price_of_literal(const bp_state *state, const uint8_t *result, uint32_t position) {
    uint32_t context = literal_context_at(position ? result[position - 1] : 0, position);
    uint32_t byte = result[position];
    if (state->kind > 1) { /* Codec 2 has the odds' memory, so they will start afresh. */
        return 8 * BIT_PRICE;
    }
    return price_of_tree(state->scratch.nibbles[context], 4, byte >> 4) +
           price_of_tree(state->scratch.nibbles[16 + (byte >> 4)], 4, byte);
}

uint32_t price_of_number(const bp_state *state, uint32_t kind, const uint32_t *recent,
                         uint32_t value) {
    const bp_number_model *model = &state->numbers[kind];
    uint32_t price = 0, rank, size = value >> 31 ? 0 - value : value;
    uint32_t length = size >> 30 ? 31 : bp_bit_length(size);
    for (rank = 0; rank < BP_RECENT; rank++) {
        price += price_of_flag(model->is_recent[rank], value == recent[rank]);
        if (value == recent[rank]) {
            return price;
        }
    }
    price += price_of_tree(model->length, 5, length);
    if (!size) {
        return price;
    }
    price += price_of_flag(model->sign, value >> 31);
    if (length < 5 || length == 31) {
        return price + BIT_PRICE * (length == 31 ? 32 : length - 1);
    }
    return price + BIT_PRICE * (length - 3) + price_of_tree(model->low, 2, size);
}
