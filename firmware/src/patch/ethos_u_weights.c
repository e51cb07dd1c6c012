/* The operation that makes an Ethos-U weight stream, from old streams and the changes of values.
 *
 * Vela stores weights in the order in which the NPU wants them, so the neighbours of a weight, in
 * its channel or at its input, lie a fixed number of values back. The host finds these lags. Their
 * changes predict this one, and how busy they were picks the level that says how large it is.
 */
#include <string.h>

#include "patch_state.h"

#if BLOB_WITH_ETHOS_U

typedef char history_fits[sizeof(bp_tensor) >= BP_HISTORY ? 1 : -1];

void bp_begin_weights(bp_run *run) {
    bp_state *state = run->state;
    bp_weights *weights = bp_weights_of(run);
    uint32_t i, count;
    memset(&state->tensor, 0, sizeof state->tensor);
    weights->old.address = state->made + state->source[0];
    weights->old.stream.is_end = 1;
    count = bp_raw(state, 3, KNOWN(bp_planned(run)));
    for (i = 0; i < count && i < BP_VALUE_LAGS; i++) {
        weights->lag[i] = (uint16_t)(1 + bp_raw(state, 9, KNOWN(bp_planned(run) - 1)));
        weights->weight[i] = (int8_t)(bp_raw(state, 6, KNOWN(bp_planned(run) + 32)) - 32);
    }
}

/* One new stream may continue several old ones, or start within one. After the last come zeros. */
static void open_old(bp_run *run, bp_weights *weights) {
    bp_state *state = run->state;
    bp_reader *old = &weights->old;
    uint32_t address = old->address;
    memset(old, 0, sizeof *old);
    if (bp_raw(state, 1, KNOWN(bp_planned(run)))) {
        address += bp_number(state, BP_N_BASE, KNOWN(bp_planned(run) - address));
        weights->skip = bp_number(state, BP_N_SETTING, KNOWN(bp_planned(run)));
    } else {
        weights->skip = 0;
        old->repeats = INT32_MAX;
        old->stream.is_end = 1;
    }
    old->address = address;
}

static uint32_t size_of(int32_t value) { return (uint32_t)(value < 0 ? -value : value); }

/* Zeros of pruned or dead weights, and the peak that sets a channel's scale, tend to stay. */
static uint32_t class_of(const bp_weights *weights) {
    const bp_reader *old = &weights->old;
    if (old->value) {
        return size_of(old->value) == 127;
    }
    return 2 + (old->repeats + weights->was_zero > 3);
}

static int32_t code_value(bp_run *run, const bp_weights *weights, const signed char *history) {
    uint32_t kind = class_of(weights), busy = 0, floor, i;
    int32_t mean = 0, *level;
    for (i = 0; i < BP_VALUE_LAGS && weights->lag[i]; i++) {
        int32_t change = history[(weights->position - weights->lag[i]) % BP_HISTORY];
        mean += change * weights->weight[i];
        busy += size_of(change);
    }
    mean = 256 * weights->old.value + (kind & 1 ? 0 : 8 * mean);
    busy = busy > 255 ? 8 : bp_bit_length(busy);
    level = &run->state->scratch.ethos_u.level[kind][busy];
    floor = (uint32_t)(mean >> 8);
    floor += bp_residual(run, 1, *level + ((int32_t)busy - 4) * (BP_ONE * 3 / 4),
                         (uint32_t)mean & 255, KNOWN(bp_wanted_value(run) - floor));
    *level = bp_clamp_level(*level + (run->surprise >> 4));
    return (int16_t)floor;
}

static void step_value(bp_run *run, bp_weights *weights) {
    bp_state *state = run->state;
    signed char *history = (signed char *)&state->tensor;
    int32_t value = weights->next.zeros_due ? 0 : code_value(run, weights, history);
    int32_t old = weights->old.value, change = value - old;
    change = change < -127 ? -127 : change > 127 ? 127 : change;
    history[weights->position++ % BP_HISTORY] = (signed char)change;
    weights->was_zero = old ? 0 : weights->was_zero + (weights->was_zero < 3);
    weights->old.repeats--;
    bp_write_value(&weights->next, value);
    /* A byte of a stream holds at most 64 values, so decoding ends. */
    if (weights->position >> 6 > state->result_size) {
        state->error = BLOB_PATCH_E_DAMAGED;
    }
}

void bp_step_weights(bp_run *run) {
    bp_state *state = run->state;
    bp_weights *weights = bp_weights_of(run);
    bp_writer *next = &weights->next;
    bp_reader *old = &weights->old;
    if (next->tail != next->head) {
        while (next->tail != next->head &&
               bp_add_pending(state, next->bytes[next->tail % sizeof next->bytes])) {
            next->tail++;
        }
        if (next->tail == next->head && next->stream.is_end) {
            /* What follows the new stream is likely to match what follows the old one. */
            state->source[0] = old->address - state->made - state->pending_size;
            state->phase = BP_OP;
        }
    } else if (bp_step_writer(run)) {
        return;
    } else if (!old->repeats) {
        if (old->stream.is_end) {
            open_old(run, weights);
        } else {
            bp_step_reader(run);
        }
    } else if (weights->skip) {
        uint32_t skipped = weights->skip < old->repeats ? weights->skip : old->repeats;
        weights->skip -= skipped;
        old->repeats -= skipped;
    } else {
        step_value(run, weights);
    }
}

#endif
