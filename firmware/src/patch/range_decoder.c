/* The binary arithmetic decoder. It takes its bytes from the lookahead ring. */
#include "patch_state.h"

#define TOP (1ul << 24)

static void refill(bp_state *state) {
    do {
        uint32_t byte = 0; /* The encoder leaves out the last three bytes, which are zeros. */
        if (state->read < state->taken) {
            byte = state->ring[state->read % BP_LOOKAHEAD];
        } else if (state->taken < state->body_size || state->read - state->taken >= 3) {
            state->error = BLOB_PATCH_E_DAMAGED;
        }
        state->read++;
        state->code = state->code << 8 | byte;
        state->range <<= 8;
    } while (state->range < TOP);
}

void bp_start(bp_state *state) {
    state->range = 1;
    refill(state);
    state->range = TOP - 1;
    refill(state);
}

uint32_t bp_bit(bp_state *state, uint32_t one, uint32_t known) {
    uint32_t bound = (uint32_t)((uint64_t)state->range * one >> 16);
    uint32_t bit = state->code < bound;
    (void)known;
    if (!bit) {
        state->code -= bound;
        bound = state->range - bound;
    }
    state->range = bound;
    if (bound < TOP) {
        refill(state);
    }
    return bit;
}

uint32_t bp_raw(bp_state *state, uint32_t count, uint32_t known) {
    uint32_t value = 0;
    (void)known;
    while (count) {
        uint32_t now = count < 8 ? count : 8;
        uint32_t part;
        count -= now;
        state->range >>= now;
        part = state->code / state->range;
        state->code -= part * state->range;
        if (part >> now) {
            state->error = BLOB_PATCH_E_DAMAGED;
            part = 0;
        }
        value = value << now | part;
        if (state->range < TOP) {
            refill(state);
        }
    }
    return value;
}
