/* One element of a tensor: predict it, code what is left, and learn how large that tends to be. */
#include "patch_state.h"

/* The expected change from the base, in 256ths of a unit. */
static uint32_t expected_change(const bp_state *state, uint32_t slot, uint32_t fixed_base)
{
    const bp_tensor *tensor = &state->tensor;
    const uint32_t *field = tensor->field, *lag = &field[BP_LAGS];
    uint32_t sum = tensor->shift[slot], rank = field[BP_RANK];
    const int8_t *basis = &state->scratch.cells[field[BP_COLUMNS] + tensor->column * rank];
    /* Short lags come first, and reach changes that are still in RAM. */
    for (; lag < field + BP_FIELDS && lag[0] - 1 < BP_CHUNK; lag += 2) {
        if (lag[0] <= tensor->column) {
            sum += tensor->change[(tensor->column - lag[0]) % BP_CHUNK] * lag[1];
        }
    }
    while (rank--) {
        sum += tensor->factor[rank] * (uint32_t)basis[rank];
    }
    sum = (uint32_t)((int32_t)sum >> 6) + field[BP_OFFSET];
    return sum + (uint32_t)((int64_t)(int32_t)fixed_base * (int32_t)tensor->gain >> 24);
}

static void follow_channel(bp_run *run)
{
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    uint32_t channel = tensor->row * field[BP_ROW_STEP] +
                       tensor->column / (field[BP_INNER] + 1) % field[BP_BLOCK];
    if (channel != tensor->channel) {
        tensor->channel = channel;
        tensor->ratio = bp_ratio_of(run, channel);
    }
}

/* base * ratio in 256ths. A ratio that is out of reach counts as zero. */
static int64_t scale_integer(const bp_tensor *tensor, uint32_t base)
{
    uint32_t down = (uint32_t)(-8 - tensor->ratio.exponent);
    return down > 63 ? 0 : (int64_t)(int32_t)base * tensor->ratio.mantissa >> down;
}

/* The shortest way to a value, given that narrow integers wrap. */
static uint32_t wrap(const bp_tensor *tensor, uint32_t value)
{
    uint32_t spare = tensor->bits < 32 ? 32u - tensor->bits : 0;
    spare += tensor->field[BP_SPARE];
    return (uint32_t)((int32_t)(value << spare) >> spare);
}

static uint32_t code_integer(bp_run *run, int64_t mean, int32_t level)
{
    const bp_tensor *tensor = &run->state->tensor;
    uint32_t floor = (uint32_t)(mean >> 8) + (tensor->field[BP_CENTRE] << 21);
    return wrap(tensor, floor + bp_residual(run, tensor->field[BP_SHAPE], level,
                                            (uint32_t)mean & 255,
                                            KNOWN(wrap(tensor, bp_wanted_element(run) - floor))));
}

static uint32_t code_float(bp_run *run, uint32_t base, uint32_t change, int32_t level)
{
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
static uint32_t code_is_same(bp_run *run, uint32_t base, int8_t *cell)
{
    bp_tensor *tensor = &run->state->tensor;
    uint32_t peak = tensor->bits == 4 ? 7 : 127;
    uint32_t kind = !base ? 1 : base == peak || base == 0 - peak ? 2 : 0, same;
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
static void learn(bp_run *run, int8_t *cell)
{
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    int32_t surprise = run->surprise * 16;
    if (tensor->row_evidence >> 16 >> field[BP_ROW_LIMIT] == 0) {
        tensor->row_evidence += run->evidence;
    }
    tensor->level = bp_clamp_level(tensor->level + surprise / (int32_t)(tensor->row_evidence >> 12));
    if (field[BP_COLUMNS]) {
        /* Cells are coarse, so their steps are dithered. */
        int32_t dither = (int32_t)((tensor->row * 2531 + tensor->column * 1697) & 4095);
        int32_t keep = field[BP_SAME] & BP_SAME_OTHER ? 1 : 0;
        int32_t step = surprise / (int32_t)(tensor->column_evidence >> 12);
        int32_t moved = *cell + (((step >> keep) + dither) >> 12) * (1 + keep);
        if (moved >= -128 && moved <= 127) {
            *cell = (int8_t)moved;
        }
        tensor->evidence += run->evidence;
    }
}

static void emit(bp_state *state, uint32_t value)
{
    bp_tensor *tensor = &state->tensor;
    if (tensor->field[BP_TYPE] < BP_I16) {
        value ^= (tensor->field[BP_TYPE] & 1) << (tensor->bits - 1);
    }
    state->pending = value << tensor->field[BP_SPARE];
    state->pending_size = tensor->bits / 8;
    if (tensor->bits == 4) {
        state->pending = value << 4 | (tensor->nibble & 15);
        state->pending_size = (uint8_t)(tensor->nibble >> 4);
        tensor->nibble = state->pending_size ? 0 : 16 | (value & 15);
    }
}

static uint32_t code_element(bp_run *run, uint32_t slot, int8_t *cell)
{
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    uint32_t base = tensor->base[slot], value = base, fixed, change;
    uint32_t same = field[BP_SAME] & 7 ? code_is_same(run, base, cell) : 0;
    int32_t level = tensor->level + *cell * 4096;
    if (field[BP_BLOCK] != 1) {
        follow_channel(run);
    }
    if (tensor->exponent_bits) {
        fixed = bp_float_fixed(tensor, base);
        if (!same) {
            value = code_float(run, base, expected_change(run->state, slot, fixed), level);
        }
        change = bp_float_fixed(tensor, value) - fixed;
    } else {
        int64_t mean = scale_integer(tensor, base);
        fixed = (uint32_t)mean;
        if (!same) {
            value = code_integer(run, mean + (int32_t)expected_change(run->state, slot, fixed),
                                 level);
        }
        change = (value << 8) - fixed;
    }
    if (!same) {
        learn(run, cell);
    }
    tensor->change[tensor->column % BP_CHUNK] = change - field[BP_OFFSET];
    return value;
}

void bp_step_element(bp_run *run)
{
    bp_state *state = run->state;
    bp_tensor *tensor = &state->tensor;
    uint32_t slot = tensor->column % (tensor->bits == 64 ? BP_CHUNK / 2 : BP_CHUNK);
    uint32_t columns = tensor->field[BP_COLUMNS];
    int8_t no_cell = 0;
    if (!slot) {
        bp_fetch_chunk(run);
    }
    emit(state, tensor->is_row_same
                    ? tensor->base[slot]
                    : code_element(run, slot, columns ? &state->scratch.cells[tensor->cell]
                                                      : &no_cell));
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
