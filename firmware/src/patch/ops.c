/* The patch's operations: literals, copies, adjusted words, jumps of the source, and tensors. */
#include <string.h>

#include "patch_state.h"

/* What holds for nearly every patch, and would cost a small one several bytes to learn. */
static void set_first_odds(bp_state *state) {
    uint32_t i, node;
    for (i = 0; i < BP_NUMBER_KINDS; i++) {
        bp_number_model *model = &state->numbers[i];
        for (node = 0; node < 32; node++) {
            model->length[node] = BP_ODDS(2048, 2);
        }
        model->is_recent[0] = model->is_recent[1] = model->is_recent[2] = BP_ODDS(640, 2);
        model->length[1] = model->low[1] = model->low[2] = BP_ODDS(1024, 1);
        model->sign = i < BP_N_WORD ? BP_ODDS(1, 15) : BP_ODDS(2048, 1);
    }
    for (i = 0; i < BP_OPS; i++) {
        bp_odds *next = state->next_op[i];
        next[1] = i < BP_JUMP_SECOND ? BP_ODDS(1024, 1) : BP_ODDS(1, 15);   /* a jump? */
        next[2] = i < BP_JUMP_SECOND ? BP_ODDS(2048, 1) : BP_ODDS(3584, 2); /* copy or tensor? */
        next[5] = i == BP_COPY ? BP_ODDS(4032, 4) : BP_ODDS(160, 2);        /* a tensor? */
    }
}

void bp_reset(bp_state *state, const blob_patch_header *header) {
    memset(state, 0, sizeof *state);
    state->body_size = header->body_size;
    state->base_size = header->base_size;
    state->result_size = header->result_size;
    state->window = header->window;
#if BLOB_WITH_ETHOS_U
    state->kind = header->is_codec_2 != 0;
#endif
    set_first_odds(state);
    bp_reset_templates(state);
}

#if BLOB_WITH_ETHOS_U
/* Codec 2's operations keep the scratch until a literal or a tensor needs it. */
static void hand_scratch_to(bp_state *state, uint32_t kind) {
    if (state->kind && (state->kind == 1 + BP_PLAIN_TENSOR) != (kind == BP_PLAIN_TENSOR)) {
        memset(&state->scratch, 0, sizeof state->scratch);
    }
    state->kind = state->kind ? (uint8_t)(1 + kind) : 0;
}

/* Gives 0 for a plain tensor, which is all that codec 1 has. */
static int begin_ethos_u_op(bp_run *run) {
    bp_state *state = run->state;
    uint32_t kind = BP_PLAIN_TENSOR;
    if (state->kind) {
        kind = bp_tree(state, state->next_kind[state->kind - 1], 2, KNOWN(bp_planned(run)));
    }
    if (kind > BP_RECORDS) {
        state->error = BLOB_PATCH_E_DAMAGED;
        return 1;
    }
    hand_scratch_to(state, kind);
    if (kind == BP_PLAIN_TENSOR) {
        return 0;
    }
    memset(&state->scratch.ethos_u.op, 0, sizeof state->scratch.ethos_u.op);
    state->index = 0;
    if (kind == BP_WEIGHT_STREAM) {
        state->phase = BP_IN_WEIGHTS;
        bp_begin_weights(run);
    } else {
        state->phase = BP_IN_RECORDS;
        bp_begin_records(run);
    }
    return 1;
}

int bp_add_pending(bp_state *state, uint32_t byte) {
    uint32_t size = state->pending_size;
    if (size == 4) {
        return 0;
    }
    state->pending = (size ? state->pending : 0) | byte << 8 * size;
    state->pending_size++;
    /* The operation must end with the result's last byte, or before it. */
    if (size >= state->result_size - state->made) {
        state->error = BLOB_PATCH_E_DAMAGED;
    }
    return 1;
}
#else
#define hand_scratch_to(state, kind) (void)0
#define begin_ethos_u_op(run) 0
#endif

/* Graphs mix names with aligned numbers, so the byte before and the alignment both tell. */
static uint32_t literal_context(uint32_t byte, uint32_t position) {
    if (byte >= 0x20 && byte < 0x80) {
        return 8 + (byte >> 4);
    }
    return (byte ? 4 : 0) + (position & 3);
}

static void code_literal(bp_state *state, uint32_t known) {
    uint32_t context = literal_context(state->last_byte, state->made);
    uint32_t high = bp_tree(state, state->scratch.nibbles[context], 4, KNOWN(known >> 4));
    state->pending = high << 4 | bp_tree(state, state->scratch.nibbles[16 + high], 4, known);
    state->pending_size = 1;
}

static void code_jump(bp_run *run, uint32_t op) {
    bp_state *state = run->state;
    uint32_t *source = state->source, target = source[op == BP_JUMP_SECOND ? 1 : 2];
    if (op == BP_JUMP_BASE) {
        /* Counted from the last place in the base, because most moves are short. */
        state->base_source +=
            bp_number(state, BP_N_BASE, KNOWN(bp_planned(run) - state->base_source));
        target = state->base_source;
    } else if (op == BP_JUMP_RESULT) {
        target = state->base_size - bp_number(state, BP_N_DISTANCE, KNOWN(bp_planned(run)));
    }
    if (op != BP_JUMP_SECOND) {
        source[2] = source[1];
    }
    source[1] = source[0];
    source[0] = target;
}

static void step_op(bp_run *run) {
    bp_state *state = run->state;
    uint32_t after_jump = state->op >= BP_JUMP_SECOND, size = 0;
    uint32_t op = bp_tree(state, state->next_op[state->op], 3, KNOWN(bp_planned(run)));
    state->op = (uint8_t)op;
    if (op == BP_LITERAL) {
        hand_scratch_to(state, BP_PLAIN_TENSOR);
        code_literal(state, KNOWN(bp_wanted_bytes(run, 0, 1)));
    } else if (op == BP_WORD) {
        uint32_t old = bp_read_word(run, state->made + state->source[0]);
        state->pending = old + bp_number(state, BP_N_WORD, KNOWN(bp_wanted_bytes(run, 0, 4) - old));
        state->pending_size = 4;
        size = 3;
    } else if (op == BP_COPY) {
        state->copy_size = bp_number(state, BP_N_LENGTH + after_jump, KNOWN(bp_planned(run)));
        size = state->copy_size - 1;
    } else if (op == BP_TENSOR) {
        if (!begin_ethos_u_op(run)) {
            bp_begin_tensor(run);
        }
    } else if (after_jump) {
        size = ~size; /* Every other operation makes output, so decoding ends. */
    } else {
        code_jump(run, op);
    }
    if (size >= state->result_size - state->made) {
        state->error = BLOB_PATCH_E_DAMAGED;
    }
}

void bp_step(bp_run *run) {
    bp_state *state = run->state;
    if (state->phase == BP_OP) {
        step_op(run);
    } else if (state->phase == BP_START) {
        bp_start(state);
        state->phase = BP_OP;
#if BLOB_WITH_ETHOS_U
    } else if (state->phase == BP_IN_WEIGHTS) {
        bp_step_weights(run);
    } else if (state->phase == BP_IN_RECORDS) {
        bp_step_records(run);
#endif
    } else {
        bp_step_tensor(run);
    }
}
