/* One element of a tensor: predict it, code what is left, and learn how large that tends to be. */
#include "patch_state.h"

/* The expected change from the base, in 256ths of a unit. */
static uint32_t expected_change(const bp_tensor *tensor, uint32_t slot, uint32_t fixed_base) {
    const uint32_t *field = tensor->field, *lag = &field[BP_LAGS];
    uint32_t sum = tensor->shift[slot];
    /* Short lags come first, and reach changes that are still in RAM. */
    while (lag[0] - 1 < BP_CHUNK && lag[0] <= tensor->column) {
        sum += tensor->change[(tensor->column - lag[0]) % BP_CHUNK] * lag[1];
        if ((lag += 2) == field + BP_FIELDS) {
            break;
        }
    }
    sum = (uint32_t)((int32_t)sum >> 6) + field[BP_OFFSET];
    return sum + (uint32_t)((int64_t)(int32_t)fixed_base * (int32_t)tensor->gain >> 24);
}

static void follow_channel(bp_run *run) {
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    uint32_t channel =
        tensor->row * field[BP_ROW_STEP] + tensor->column / (field[BP_INNER] + 1) % field[BP_BLOCK];
    if (channel != tensor->channel) {
        bp_select_channel(run, channel);
    }
}

/* The shortest way to a value, given that narrow integers wrap. */
static uint32_t wrap(const bp_tensor *tensor, uint32_t value) {
    return (uint32_t)((int32_t)(value << tensor->unused_bits) >> tensor->unused_bits);
}

static uint32_t code_integer(bp_run *run, int64_t mean, int32_t level) {
    const bp_tensor *tensor = &run->state->tensor;
    uint32_t floor = (uint32_t)(mean >> 8) + (tensor->field[BP_CENTRE] << 21);
    return wrap(tensor,
                floor + bp_residual(run, tensor->field[BP_SHAPE], level, (uint32_t)mean & 255,
                                    KNOWN(wrap(tensor, bp_wanted_element(run) - floor))));
}

static uint32_t code_float(bp_run *run, uint32_t base, uint32_t change, int32_t level) {
    const bp_tensor *tensor = &run->state->tensor;
    uint32_t step = tensor->field[BP_STEP];
    int32_t exponent = (int32_t)tensor->field[BP_EXPONENT];
    if (step) {
        int32_t mean = (int32_t)change / (int32_t)step;
        uint32_t steps = (uint32_t)(mean >> 8);
        steps += bp_residual(run, tensor->field[BP_SHAPE], level, (uint32_t)mean & 255,
                             KNOWN(bp_wanted_steps(run) - steps));
        return bp_float_plus(tensor, base, steps * step, exponent);
    }
    if (tensor->field[BP_RATIO]) {
        base = bp_float_times(tensor, base, tensor->ratio);
    }
    return bp_float_near(run, bp_float_plus(tensor, base, change, exponent - 8), level,
                         KNOWN(bp_wanted_element(run)));
}

/* Zeros of pruned or dead weights, and the peak that sets a channel's scale, tend to stay. */
static uint32_t code_is_same(bp_run *run, uint32_t base, int8_t *cell) {
    bp_tensor *tensor = &run->state->tensor;
    uint32_t size = base >> 31 ? 0 - base : base;
    uint32_t kind = size ? 2 * (size == tensor->peak) : 1, same;
    if (!(tensor->field[BP_SAME] >> kind & 1)) {
        return 0;
    }
    same = bp_flag(run->state, &run->state->is_same[kind * 4 + tensor->history * 2u + (*cell & 1)],
                   KNOWN(wrap(tensor, bp_wanted_element(run) - base) == 0));
    tensor->history = (uint8_t)same;
    *cell = (int8_t)((*cell & ~1) | (int)same);
    return same;
}

/* Moves the row's level and the column's by the surprise, less as their evidence grows. */
static void learn(bp_run *run, int8_t *cell) {
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    int32_t surprise = run->surprise * 16;
    if (tensor->row_evidence >> 16 >> field[BP_ROW_LIMIT] == 0) {
        tensor->row_evidence += run->evidence;
    }
    tensor->level =
        bp_clamp_level(tensor->level + surprise / (int32_t)(tensor->row_evidence >> 12));
    if (field[BP_COLUMNS]) {
        /* Cells are coarse, so the coder's range dithers their steps. Bit 0 is not a level's. */
        int32_t step = surprise / (int32_t)(tensor->column_evidence >> 12);
        int32_t moved = *cell + ((step + (int32_t)(run->state->range >> 8 & 8191)) >> 13) * 2;
        if (moved >= -128 && moved <= 127) {
            *cell = (int8_t)moved;
        }
        tensor->evidence += run->evidence;
    }
}

static void emit(bp_state *state, uint32_t value) {
    bp_tensor *tensor = &state->tensor;
    value ^= tensor->flip;
    state->pending = value << tensor->field[BP_SPARE];
    state->pending_size = tensor->bits / 8;
    if (tensor->bits == 4) {
        state->pending = value << 4 | (tensor->nibble & 15);
        state->pending_size = (uint8_t)(tensor->nibble >> 4);
        tensor->nibble = state->pending_size ? 0 : 16 | (value & 15);
    }
}

static uint32_t code_element(bp_run *run, uint32_t slot, int8_t *cell) {
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    uint32_t base = tensor->base[slot], value = base, fixed, change;
    int64_t scaled;
    if (field[BP_BLOCK] != 1) {
        follow_channel(run);
    }
    scaled = (int64_t)(int32_t)base * tensor->fixed_ratio >> 18;
    fixed = tensor->exponent_bits ? bp_float_fixed(tensor, base) : (uint32_t)scaled;
    if (!code_is_same(run, base, cell)) {
        int32_t level = tensor->level + *cell * 4096;
        change = expected_change(tensor, slot, fixed);
        value = tensor->exponent_bits ? code_float(run, base, change, level)
                                      : code_integer(run, scaled + (int32_t)change, level);
        learn(run, cell);
    }
    change = (tensor->exponent_bits ? bp_float_fixed(tensor, value) : value << 8) - fixed;
    tensor->change[tensor->column % BP_CHUNK] = change - field[BP_OFFSET];
    return value;
}

void bp_step_element(bp_run *run) {
    bp_state *state = run->state;
    bp_tensor *tensor = &state->tensor;
    uint32_t slot = tensor->column & tensor->last_slot;
    uint32_t columns = tensor->field[BP_COLUMNS];
    int8_t no_cell = 0;
    if (!slot) {
        bp_fetch_chunk(run);
    }
    emit(state,
         tensor->is_row_same
             ? tensor->base[slot]
             : code_element(run, slot, columns ? &state->scratch.cells[tensor->cell] : &no_cell));
    if (++tensor->cell == columns) {
        tensor->cell = 0;
        if (tensor->column_evidence < 64ul * BP_ONE) {
            tensor->column_evidence += tensor->evidence / columns;
        }
        tensor->evidence = 0;
    }
    if (++tensor->column == tensor->field[BP_WIDTH]) {
        bp_end_row(state);
    }
}
