/* A tensor's settings, and what is sent once per row, ahead of the row's elements. */
#include <string.h>

#include "patch_state.h"

#define GAIN_LEVEL BP_RANK_MAX
#define TAP_LEVEL (BP_RANK_MAX + 1)

void bp_reset_templates(bp_state *state) {
    /* In the order of enum bp_field, from BP_LEVEL on. */
    static const uint8_t first[BP_TEMPLATES][BP_KEPT_FIELDS - BP_LEVEL] = {
        {0, BP_I8, BP_FROM_SOURCE, BP_RATIO_SCALES, 0, 1, 1, 0, BP_SAME_PEAK, 1, 2, 7,
         4},                                                                     /* weights */
        {0, BP_I32, BP_FROM_SOURCE, BP_RATIO_SCALES, 0, 0, 0, 0, 0, 2, 1, 4, 0}, /* biases */
        {14, BP_I32, BP_FROM_SOURCE, BP_RATIO_NONE, 0, 0, 1, 0, 0, 2, 1, 4, 0},  /* scales */
        {0, BP_F32, BP_FROM_RESULT, BP_RATIO_TIMES, 0, 0, 1, 0, 0, 4, 1, 4, 0},  /* products */
    };
    uint32_t template, i;
    for (template = 0; template <BP_TEMPLATES; template ++) {
        state->templates[template][BP_ROWS] = 1;
        for (i = BP_LEVEL; i < BP_KEPT_FIELDS; i++) {
            state->templates[template][i] = first[template][i - BP_LEVEL];
        }
    }
    for (i = BP_TYPE; i < BP_FIELDS; i++) {
        state->has_changed[i] = BP_ODDS(512, 3);
    }
}

void bp_begin_tensor(bp_run *run) {
    bp_state *state = run->state;
    bp_odds *depth;
    state->template =
        (uint8_t)bp_tree(state, state->next_template[state->template], 2, KNOWN(bp_planned(run)));
    memset(&state->tensor, 0, sizeof state->tensor);
    memcpy(state->tensor.field, state->templates[state->template], sizeof state->templates[0]);
    depth = state->depth[state->template];
    state->field_count = !bp_flag(state, &depth[0], KNOWN(bp_planned(run)))   ? BP_TYPE
                         : !bp_flag(state, &depth[1], KNOWN(bp_planned(run))) ? BP_KEPT_FIELDS
                                                                              : BP_FIELDS;
    state->phase = BP_FIELD;
    state->index = 0;
}

static int are_fields_small(const uint32_t *field) {
    static const uint8_t limits[][2] = {{BP_TYPE, BP_TYPES - 1},
                                        {BP_FROM, BP_FROM_RESULT},
                                        {BP_RATIO, BP_RATIO_SCALES},
                                        {BP_SAME, 15},
                                        {BP_SHAPE, BP_SHAPES},
                                        {BP_ROW_PRIOR, 12},
                                        {BP_ROW_LIMIT, 12},
                                        {BP_COLUMN_PRIOR, 12},
                                        {BP_STEP, 255},
                                        {BP_SPARE, 16},
                                        {BP_GAIN, 24},
                                        {BP_RANK, BP_RANK_MAX},
                                        {BP_TAPS, 6}};
    uint32_t i;
    for (i = 0; i < sizeof limits / sizeof limits[0]; i++) {
        if (field[limits[i][0]] > limits[i][1]) {
            return 0;
        }
    }
    return field[BP_LEVEL] + 9 <= 38 && field[BP_EXPONENT] + 256 <= 512 && ~field[BP_INNER] &&
           (field[BP_TYPE] == BP_F32 || !field[BP_SPARE]);
}

/* Fills in what zeros stand for, and checks that the tensor fits the result and the scratch. */
static int settle_fields(bp_state *state) {
    static const struct {
        uint8_t bits, exponent_bits, flip;
    } formats[BP_TYPES] = {{8, 0, 0},  {8, 0, 128}, {4, 0, 0},  {4, 0, 8},  {16, 0, 0},
                           {32, 0, 0}, {64, 0, 0},  {32, 8, 0}, {16, 5, 0}, {16, 8, 0}};
    bp_tensor *tensor = &state->tensor;
    uint32_t *field = tensor->field, width = field[BP_WIDTH];
    uint64_t count = (uint64_t)width * field[BP_ROWS], bits;
    if (!are_fields_small(field) || !count || count >> 31) {
        return 0;
    }
    tensor->bits = formats[field[BP_TYPE]].bits;
    tensor->exponent_bits = formats[field[BP_TYPE]].exponent_bits;
    tensor->flip = formats[field[BP_TYPE]].flip;
    tensor->unused_bits = (uint8_t)((0u - tensor->bits) % 32 + field[BP_SPARE]);
    tensor->last_slot = tensor->bits == 64 ? BP_CHUNK / 2 - 1 : BP_CHUNK - 1;
    tensor->peak = tensor->bits == 4 ? 7 : 127;
    tensor->fraction_bits = (uint8_t)(31 - tensor->unused_bits - tensor->exponent_bits);
    field[BP_BLOCK] = field[BP_BLOCK] ? field[BP_BLOCK] : width;
    field[BP_COLUMNS] = !field[BP_COLUMN_PRIOR] ? 0 : field[BP_COLUMNS] ? field[BP_COLUMNS] : width;
    field[BP_BASE_WIDTH] = field[BP_FROM] == BP_FROM_NOTHING ? 0 : width + field[BP_BASE_WIDTH];
    bits = count * tensor->bits;
    return bits % 8 == 0 && bits / 8 <= state->result_size - state->made &&
           (uint64_t)width * field[BP_RANK] + field[BP_COLUMNS] <= BP_SCRATCH;
}

static void release_scratch(bp_state *state) {
    if (state->tensor.field[BP_COLUMNS] | state->tensor.field[BP_RANK]) {
        memset(&state->scratch, 0, sizeof state->scratch);
    }
}

static void start_tensor(bp_state *state) {
    bp_tensor *tensor = &state->tensor;
    const uint32_t *field = tensor->field;
    memcpy(state->templates[state->template], field, sizeof state->templates[0]);
    if (!settle_fields(state)) {
        state->error = BLOB_PATCH_E_DAMAGED;
        return;
    }
    tensor->start = state->base_size + state->made;
    tensor->source = field[BP_FROM] == BP_FROM_RESULT ? state->base_size + field[BP_ADDRESS]
                                                      : state->made + state->source[0];
    tensor->mean_level = (int32_t)field[BP_LEVEL] * BP_ONE;
    tensor->column_evidence = (uint32_t)BP_ONE << field[BP_COLUMN_PRIOR];
    release_scratch(state);
    state->phase = field[BP_RANK] ? BP_BASIS : BP_ROW;
    state->index = 0;
}

static void step_field(bp_run *run) {
    bp_state *state = run->state;
    uint32_t index = state->index++, *field = &state->tensor.field[index];
    uint32_t known = KNOWN(bp_planned(run) - *field);
    if (bp_flag(state, &state->has_changed[index], KNOWN(known != 0))) {
        *field += bp_number(state, index < BP_LEVEL ? BP_N_PLACE : BP_N_SETTING, known);
    }
    if (state->index == state->field_count) {
        start_tensor(state);
    }
}

/* A signed number whose usual size is tracked. */
static uint32_t code_side(bp_run *run, uint32_t which) {
    int32_t *level = &run->state->tensor.side_level[which];
    uint32_t value = bp_residual(run, 2, *level, 0, KNOWN(bp_planned(run)));
    *level = bp_clamp_level(*level + run->surprise / 6);
    return value;
}

/* Each vector of the basis is its scale, then one entry per column. */
static void step_basis(bp_run *run) {
    bp_state *state = run->state;
    bp_tensor *tensor = &state->tensor;
    const uint32_t *field = tensor->field;
    if (!tensor->column) {
        tensor->factor_scale[state->index] = bp_number(state, BP_N_SETTING, KNOWN(bp_planned(run)));
    } else {
        uint32_t at = field[BP_COLUMNS] + (tensor->column - 1) * field[BP_RANK] + state->index;
        state->scratch.cells[at] = (int8_t)code_side(run, state->index);
    }
    if (tensor->column++ == field[BP_WIDTH]) {
        tensor->column = 0;
        if (++state->index == field[BP_RANK]) {
            state->phase = BP_ROW;
        }
    }
}

static void step_row(bp_run *run) {
    bp_state *state = run->state;
    bp_tensor *tensor = &state->tensor;
    const uint32_t *field = tensor->field;
    tensor->taps = 0;
    tensor->cell = 0;
    state->phase = BP_ELEMENT;
    if (field[BP_SAME] & BP_SAME_ROW) {
        tensor->is_row_same = (uint8_t)bp_flag(state, &state->is_row_same[tensor->is_row_same],
                                               KNOWN(bp_planned(run)));
    }
    if (tensor->is_row_same) {
        if (tensor->bits >= 8 && field[BP_FROM] == BP_FROM_SOURCE &&
            field[BP_BASE_WIDTH] == field[BP_WIDTH]) {
            state->copy_size = field[BP_WIDTH] * (tensor->bits / 8u);
            bp_end_row(state);
        }
        return;
    }
    tensor->level = tensor->mean_level;
    tensor->row_evidence = (uint32_t)BP_ONE << (tensor->rows_seen ? field[BP_ROW_PRIOR] : 1);
    if (field[BP_GAIN]) {
        tensor->gain = code_side(run, GAIN_LEVEL) << (24 - field[BP_GAIN]);
    }
    state->phase = BP_FACTOR;
    state->index = 0;
}

static void step_factor(bp_run *run) {
    bp_state *state = run->state;
    bp_tensor *tensor = &state->tensor;
    uint32_t index = state->index++;
    if (index < tensor->field[BP_RANK]) {
        tensor->factor[index] = code_side(run, index) * tensor->factor_scale[index];
    } else {
        state->phase = BP_TAP;
    }
}

static void step_tap(bp_run *run) {
    bp_state *state = run->state;
    bp_tensor *tensor = &state->tensor;
    bp_tap *tap;
    if (!tensor->field[BP_TAPS] || !tensor->row || tensor->taps == BP_ROW_TAPS ||
        !bp_flag(state, &state->tap_count[tensor->taps], KNOWN(bp_planned(run)))) {
        bp_select_channel(run, tensor->row * tensor->field[BP_ROW_STEP]);
        state->phase = BP_ELEMENT;
        return;
    }
    tap = &tensor->tap[tensor->taps++];
    tap->rows_back = 1 + bp_raw(state, bp_bit_length(tensor->row > 256 ? 255 : tensor->row - 1),
                                KNOWN(bp_planned(run) - 1));
    tap->weight = code_side(run, TAP_LEVEL) << (6 - tensor->field[BP_TAPS]);
    if (tap->rows_back > tensor->row) {
        state->error = BLOB_PATCH_E_DAMAGED;
    }
    bp_select_channel(run, (tensor->row - tap->rows_back) * tensor->field[BP_ROW_STEP]);
    tap->fixed_ratio = tensor->fixed_ratio;
}

void bp_end_row(bp_state *state) {
    bp_tensor *tensor = &state->tensor;
    if (!tensor->is_row_same) {
        tensor->rows_seen += tensor->rows_seen < 8;
        tensor->mean_level += (tensor->level - tensor->mean_level) / (int32_t)tensor->rows_seen;
    }
    tensor->column = 0;
    state->phase = BP_ROW;
    if (++tensor->row == tensor->field[BP_ROWS]) {
        release_scratch(state);
        state->phase = BP_OP;
    }
}

void bp_step_tensor(bp_run *run) {
    switch (run->state->phase) {
    case BP_FIELD: step_field(run); break;
    case BP_BASIS: step_basis(run); break;
    case BP_ROW: step_row(run); break;
    case BP_FACTOR: step_factor(run); break;
    default: step_tap(run); break;
    }
}
