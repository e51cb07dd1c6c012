/* The decoder's state, and the functions that its files share. Not part of the API.
 *
 * The host's encoder compiles these same files with another range coder, so that both ends always
 * agree on every probability. KNOWN(x) marks the value that the encoder is about to write; in the
 * decoder it is never evaluated.
 *
 * Receivers keep this state in flash to resume, so a change to its layout is a new codec.
 * Codec 1 is released, and what these files do for it must never change.
 *
 * Arithmetic on untrusted numbers is unsigned and wraps. Signed right shifts are arithmetic.
 */
#ifndef BLOB_PATCH_STATE_H
#define BLOB_PATCH_STATE_H

#include <stdint.h>

#include "blob_patch.h"
#include "ethos_u.h"

#ifndef KNOWN
#define KNOWN(value) (0 * (uint32_t)sizeof(value))
#endif
#ifndef SHARED /* the host compiles all the files as one, so that calls between them are inlined \
                */
#define SHARED
#endif

#define BP_LOOKAHEAD 64 /* no step of a valid patch reads more body bytes */
#define BP_CHUNK 16     /* elements fetched from flash at a time */
#define BP_SCRATCH 1024
#define BP_TEMPLATES 4
#define BP_RECENT 3
#define BP_RANK_MAX 8
#define BP_ROW_TAPS 6
#define BP_LAG_TAPS 4
#define BP_ONE 65536 /* certainty; also one octave of a level */

enum bp_op {
    BP_LITERAL,
    BP_WORD,
    BP_COPY,
    BP_TENSOR,
    BP_JUMP_SECOND,
    BP_JUMP_THIRD,
    BP_JUMP_BASE,
    BP_JUMP_RESULT,
    BP_OPS
};

enum bp_phase {
    BP_START,
    BP_OP,
    BP_FIELD,
    BP_BASIS,
    BP_ROW,
    BP_FACTOR,
    BP_TAP,
    BP_ELEMENT,
    BP_IN_WEIGHTS,
    BP_IN_RECORDS /* codec 2 */
};

enum bp_field {
    /* Fields that a template remembers: first those that change from tensor to tensor. */
    BP_WIDTH,
    BP_ROWS,
    BP_ADDRESS,
    BP_SCALE,
    BP_LEVEL,
    BP_TYPE,
    BP_FROM,
    BP_RATIO,
    BP_SCALE_SHIFT,
    BP_ROW_STEP,
    BP_BLOCK,
    BP_EXPONENT,
    BP_SAME,
    BP_SHAPE,
    BP_ROW_PRIOR,
    BP_ROW_LIMIT,
    BP_COLUMN_PRIOR,
    /* Fields that start at zero in every tensor. */
    BP_COLUMNS,
    BP_INNER,
    BP_BASE_WIDTH,
    BP_OFFSET,
    BP_CENTRE,
    BP_STEP,
    BP_SPARE,
    BP_GAIN,
    BP_RANK,
    BP_TAPS,
    BP_LAGS,
    BP_FIELDS = BP_LAGS + 2 * BP_LAG_TAPS
};
#define BP_KEPT_FIELDS BP_COLUMNS

enum bp_type {
    BP_I8,
    BP_U8,
    BP_I4,
    BP_U4,
    BP_I16,
    BP_I32,
    BP_I64,
    BP_F32,
    BP_F16,
    BP_BF16,
    BP_TYPES
};
enum bp_from { BP_FROM_SOURCE, BP_FROM_NOTHING, BP_FROM_RESULT };
enum bp_ratio { BP_RATIO_NONE, BP_RATIO_GIVEN, BP_RATIO_TIMES, BP_RATIO_OVER, BP_RATIO_SCALES };
enum bp_same { BP_SAME_OTHER = 1, BP_SAME_ZERO = 2, BP_SAME_PEAK = 4, BP_SAME_ROW = 8 };
#define BP_SHAPES 4 /* as a shape itself: residuals are plain numbers */

enum bp_number_kind {
    BP_N_LENGTH,
    BP_N_JUMP_LENGTH,
    BP_N_DISTANCE,
    BP_N_WORD,
    BP_N_BASE,
    BP_N_PLACE,
    BP_N_SETTING,
    BP_N_RESIDUAL,
    BP_NUMBER_KINDS
};

/* An adaptive probability: 12 bits, counted from one half, over 4 bits of age. */
typedef uint16_t bp_odds;
#define BP_ODDS(one, age) (((one) ^ 2048) << 4 | (age))

typedef struct {
    uint32_t recent[BP_RECENT];
    bp_odds is_recent[BP_RECENT], sign, low[4], length[32];
} bp_number_model;

typedef struct {
    int32_t mantissa, exponent;
} bp_factor;

typedef struct {
    uint32_t rows_back, weight;
    int32_t fixed_ratio;
} bp_tap;

typedef struct {
    uint8_t bits, fraction_bits, exponent_bits, unused_bits, last_slot, peak, flip;
    uint8_t taps, history, is_row_same;
    uint32_t field[BP_FIELDS];
    uint32_t start, source; /* addresses of the tensor and of what predicts it */
    uint32_t row, column, cell, channel;
    bp_factor ratio;
    int32_t fixed_ratio;
    uint32_t gain, nibble;
    int32_t level, mean_level; /* log2 of the expected residual */
    uint32_t row_evidence, column_evidence, evidence, rows_seen;
    int32_t side_level[BP_RANK_MAX + 2];
    uint32_t factor_scale[BP_RANK_MAX], factor[BP_RANK_MAX];
    bp_tap tap[BP_ROW_TAPS];
    uint32_t base[BP_CHUNK], shift[BP_CHUNK], change[BP_CHUNK];
} bp_tensor;

typedef struct {
    uint8_t phase, op, last_byte, pending_size, template, field_count;
    int8_t error;
    uint8_t kind; /* codec 1: 0. Codec 2: one more than the bp_ethos_u_op that has the scratch */
    uint32_t range, code, read, taken, made, pending, copy_size, index;
    uint32_t body_size, base_size, result_size, window;
    /* Base and result share one address space, base first. These are addresses less `made`. */
    uint32_t source[3], base_source;
    bp_tensor tensor;
    uint8_t ring[BP_LOOKAHEAD];
    bp_odds is_same[12], is_row_same[2], tap_count[8], has_tail;
    bp_odds next_op[BP_OPS][BP_OPS], next_template[BP_TEMPLATES][BP_TEMPLATES];
    bp_odds depth[BP_TEMPLATES][2], has_changed[BP_FIELDS];
    uint32_t templates[BP_TEMPLATES][BP_KEPT_FIELDS];
    bp_number_model numbers[BP_NUMBER_KINDS];
    /* Large tensors borrow the literals' memory: they follow the graph, which has the literals. */
    union {
        bp_odds nibbles[32][16];
        int8_t cells[BP_SCRATCH]; /* column levels, then the basis */
        bp_ethos_u ethos_u;
    } scratch;
#if BLOB_WITH_ETHOS_U
    bp_odds next_kind[3][4];
#endif
} bp_state;

typedef struct {
    bp_state *state;
    const blob_patch_io *io;
    int32_t surprise;  /* how much larger than expected the last residual was */
    uint32_t evidence; /* and how much that tells */
} bp_run;

static inline uint32_t bp_bit_length(uint32_t value) {
#ifdef __GNUC__
    return value ? 8 * (uint32_t)sizeof(long) - (uint32_t)__builtin_clzl(value) : 0;
#else
    uint32_t length = 0;
    for (; value; value >>= 1) {
        length++;
    }
    return length;
#endif
}

static inline int32_t bp_clamp_level(int32_t level) {
    if ((uint32_t)level + 9 * BP_ONE > 38 * BP_ONE) {
        return level < 0 ? -9 * BP_ONE : 29 * BP_ONE;
    }
    return level;
}

/* What the encoder knows. A decoder names these only inside KNOWN, and never links them. */
uint32_t bp_planned(bp_run *run);
uint32_t bp_wanted_element(bp_run *run);
uint32_t bp_wanted_steps(bp_run *run);
uint32_t bp_wanted_bits(bp_run *run, uint32_t count);
uint32_t bp_wanted_value(bp_run *run);
uint32_t bp_wanted_bytes(bp_run *run, uint32_t offset, uint32_t size);
uint32_t bp_wanted_depth(const bp_tensor *tensor, uint32_t value, int32_t floor);

/* range_decoder.c. `one` is the probability of a 1, from 1 to BP_ONE - 1. */
SHARED void bp_start(bp_state *state);
SHARED uint32_t bp_bit(bp_state *state, uint32_t one, uint32_t known);
SHARED uint32_t bp_raw(bp_state *state, uint32_t count, uint32_t known);

/* symbols.c */
SHARED uint32_t bp_flag(bp_state *state, bp_odds *odds, uint32_t known);
SHARED uint32_t bp_tree(bp_state *state, bp_odds *odds, uint32_t depth, uint32_t known);
SHARED uint32_t bp_number(bp_state *state, uint32_t kind, uint32_t known);

/* residual.c. Codes a value less the floor of its mean, whose fraction is in 256ths. */
SHARED uint32_t bp_residual(bp_run *run, uint32_t shape, int32_t level, uint32_t fraction,
                            uint32_t known);

/* floats.c. Values are bit patterns in the tensor's format. */
SHARED bp_factor bp_divide(uint32_t dividend, uint32_t divisor); /* of two float32 */
SHARED uint32_t bp_float_times(const bp_tensor *tensor, uint32_t value, bp_factor factor);
SHARED uint32_t bp_float_plus(const bp_tensor *tensor, uint32_t value, uint32_t count,
                              int32_t exponent);
SHARED uint32_t bp_float_fixed(const bp_tensor *tensor, uint32_t value);
SHARED uint32_t bp_float_near(bp_run *run, uint32_t guess, int32_t level, uint32_t known);

/* fetch.c */
SHARED void bp_read(bp_run *run, uint32_t address, uint8_t *to, uint32_t size);
SHARED uint32_t bp_read_word(bp_run *run, uint32_t address);
SHARED void bp_select_channel(bp_run *run, uint32_t channel);
SHARED void bp_fetch_chunk(bp_run *run);

/* tensor.c, element.c and ops.c. A step reads a few symbols, and may leave output pending. */
SHARED void bp_begin_tensor(bp_run *run);
SHARED void bp_step_tensor(bp_run *run);
SHARED void bp_end_row(bp_state *state);
SHARED void bp_step_element(bp_run *run);
SHARED void bp_reset(bp_state *state, const blob_patch_header *header);
SHARED void bp_reset_templates(bp_state *state);
SHARED void bp_step(bp_run *run);

#if BLOB_WITH_ETHOS_U
typedef struct {
    uint8_t weights, runs; /* places for quotients */
} bp_chunk;

static inline bp_weights *bp_weights_of(bp_run *run) {
    return &run->state->scratch.ethos_u.op.weights;
}

/* ops.c. Gives 0 if no more bytes can be pending. */
SHARED int bp_add_pending(bp_state *state, uint32_t byte);

/* ethos_u_reader.c. The old stream's headers come from flash, and the new one's from the patch. */
SHARED void bp_begin_slice(bp_run *run, bp_stream *stream);
SHARED bp_chunk bp_next_chunk(const bp_stream *stream);
SHARED void bp_step_reader(bp_run *run);

/* ethos_u_writer.c. A step gives 0 if it needs another value first. */
SHARED uint32_t bp_pass_bits(bp_run *run, uint32_t count); /* from the patch to the stream */
SHARED void bp_write_value(bp_writer *writer, int32_t value);
SHARED int bp_step_writer(bp_run *run);

/* ethos_u_weights.c and ethos_u_records.c */
SHARED void bp_begin_weights(bp_run *run);
SHARED void bp_step_weights(bp_run *run);
SHARED void bp_begin_records(bp_run *run);
SHARED void bp_step_records(bp_run *run);
#endif

#endif
