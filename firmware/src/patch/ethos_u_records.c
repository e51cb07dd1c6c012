/* The operation that makes an Ethos-U layer's records: a bias and a scale for each channel.
 *
 * A scale is multiplier * 2^-shift, and has the input's and the output's scales folded in. So all
 * channels whose own weights kept their scale change by one factor. The host sorts the records into
 * a few such groups, and each record is sent as its distance from the old one times its group's.
 */
#include <string.h>

#include "patch_state.h"

#if BLOB_WITH_ETHOS_U

#define AS_BYTES BP_GROUPS
#define BIAS_POINT 28

static uint32_t load_bytes(const uint8_t *at, uint32_t size) {
    uint32_t value = 0;
    while (size--) {
        value = value << 8 | at[size];
    }
    return value;
}

/* The sign fills the bytes beyond the fourth. */
static void store_bytes(uint8_t *at, uint32_t size, uint32_t value) {
    for (; size--; value = (uint32_t)((int32_t)value >> 8)) {
        *at++ = (uint8_t)value;
    }
}

void bp_begin_records(bp_run *run) {
    bp_records *records = &run->state->scratch.ethos_u.op.records;
    records->left = bp_number(run->state, BP_N_PLACE, KNOWN(bp_planned(run)));
    records->padding = (0 - records->left * BP_RECORD_SIZE) % BP_BLOCK_SIZE;
    records->layout = bp_raw(run->state, 2, KNOWN(bp_planned(run)));
    records->group_count = bp_raw(run->state, 2, KNOWN(bp_planned(run)));
    if (!records->left || records->layout > 2) {
        run->state->error = BLOB_PATCH_E_DAMAGED;
    }
}

/* A ratio is sent as its distance from 1, with only as many bits as it deserves. */
static uint32_t code_ratio(bp_run *run, uint32_t one) {
    uint32_t coarseness = bp_raw(run->state, 5, KNOWN(bp_planned(run)));
    return one + (bp_number(run->state, BP_N_SETTING, KNOWN(bp_planned(run))) << coarseness);
}

static void code_group(bp_run *run, bp_group *group) {
    group->scale_ratio = code_ratio(run, 1ul << 31);
    group->bias_ratio = code_ratio(run, 1ul << BIAS_POINT);
    group->scale_level = ((int32_t)bp_raw(run->state, 5, KNOWN(bp_planned(run))) - 4) * BP_ONE;
    group->bias_level[0] = ((int32_t)bp_raw(run->state, 5, KNOWN(bp_planned(run))) - 4) * BP_ONE;
}

/* A value near `mean`, which is in 256ths. */
static uint32_t code_near(bp_run *run, int32_t *level, uint64_t mean, uint32_t known) {
    uint32_t value = (uint32_t)(mean >> 8);
    value += bp_residual(run, 2, *level, (uint32_t)mean & 255, KNOWN(known - value));
    *level = bp_clamp_level(*level + (run->surprise >> 3));
    return value;
}

static void code_scale(bp_run *run, bp_records *records, uint32_t group) {
    bp_state *state = run->state;
    uint32_t start = 4 + records->layout, size = records->layout == 2 ? 2 : 4;
    uint8_t *at = records->record + start;
    uint32_t old = load_bytes(at, size);
    uint64_t scaled = (uint64_t)old * records->groups[group].scale_ratio;
    /* Vela keeps multipliers at one length, and moves the shift instead. */
    uint32_t moved = bp_bit_length(old) - bp_bit_length((uint32_t)(scaled >> 32)) - 1;
    uint32_t known = KNOWN(bp_wanted_bytes(run, start + size, 1) - at[size] - moved);
    if (bp_flag(state, &state->scratch.ethos_u.has_other_shift[group], KNOWN(known != 0))) {
        moved += bp_number(state, BP_N_WORD, known);
    }
    at[size] = (uint8_t)(at[size] + moved);
    store_bytes(at, size,
                code_near(run, &records->groups[group].scale_level, scaled >> ((23 - moved) & 63),
                          KNOWN(bp_wanted_bytes(run, start, size))));
}

/* Converters compute biases as float32, so a large one has zeros after its first 24 bits. */
static uint32_t code_bias(bp_run *run, bp_group *group, uint32_t old) {
    bp_state *state = run->state;
    int64_t mean = (int64_t)(int32_t)old * (int32_t)group->bias_ratio >> (BIAS_POINT - 8);
    uint32_t high = (uint32_t)(mean >> 32), known = KNOWN(bp_wanted_bytes(run, 0, 4));
    uint32_t spare = bp_bit_length((mean < 0 ? ~high : high) & 127);
    uint32_t bias = code_near(run, &group->bias_level[spare != 0], (uint64_t)(mean >> spare),
                              KNOWN((int32_t)known >> spare))
                    << spare;
    if (spare && bp_flag(state, &state->scratch.ethos_u.has_low_bits, KNOWN(known != bias))) {
        bias += bp_raw(state, spare, known);
    }
    return bias;
}

/* A record takes two steps, so that neither can outrun the lookahead. */
static void begin_record(bp_run *run, bp_records *records) {
    bp_state *state = run->state;
    uint32_t bias, length, group, i;
    bp_read(run, state->made + state->source[0], records->record, BP_RECORD_SIZE);
    bias = load_bytes(records->record, 4);
    /* Channels without weights have huge biases, many of them at the converter's limit of 2^30. */
    length = bp_bit_length((bias >> 31 ? ~bias : bias) + 256);
    group = bp_tree(state, records->group_odds[(length > 24) + (length > 30)], 2,
                    KNOWN(bp_planned(run)));
    if (group == AS_BYTES) {
        for (i = 0; i < BP_RECORD_SIZE; i++) {
            records->record[i] = (uint8_t)bp_raw(state, 8, KNOWN(bp_wanted_bytes(run, i, 1)));
        }
    } else {
        code_scale(run, records, group);
        records->bias_group = (uint8_t)(1 + group);
    }
}

void bp_step_records(bp_run *run) {
    bp_state *state = run->state;
    bp_records *records = &state->scratch.ethos_u.op.records;
    if (state->index < records->group_count) {
        code_group(run, &records->groups[state->index++]);
    } else if (records->bias_group) {
        store_bytes(records->record, 4 + records->layout,
                    code_bias(run, &records->groups[records->bias_group - 1],
                              load_bytes(records->record, 4)));
        records->bias_group = 0;
    } else if (records->unsent) {
        bp_add_pending(state, records->record[BP_RECORD_SIZE - records->unsent--]);
    } else if (records->left) {
        begin_record(run, records);
        records->left--;
        records->unsent = BP_RECORD_SIZE;
    } else {
        bp_add_pending(state, 0);
        records->padding--;
    }
    if (!(records->left | records->unsent | records->padding)) {
        state->phase = BP_OP;
    }
}

#endif
