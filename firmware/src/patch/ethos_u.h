/* The state of codec 2, which patches models that Vela compiled for an Ethos-U. Not part of the
 * API.
 *
 * Vela compresses each layer's weights, so one changed weight moves every bit after it. Codec 2
 * therefore decompresses the old stream as it goes (ethos_u_reader.c), takes from the patch how
 * each value changed (ethos_u_weights.c), and compresses the new values exactly as Vela did
 * (ethos_u_writer.c). The patch carries the choices that Vela made, which are the slice headers.
 * Biases and scales lie beside the streams as records (ethos_u_records.c).
 *
 * All of this borrows memory from codec 1, so the decoder's state is no larger.
 */
#ifndef BLOB_PATCH_ETHOS_U_H
#define BLOB_PATCH_ETHOS_U_H

#include <stdint.h>

#define BP_QUEUE 32 /* symbols between the oldest that is needed and the newest that is known */
#define BP_BLOCK_SIZE 16 /* streams and records fill whole blocks */
#define BP_HISTORY 512   /* recent changes, kept in the bytes of bp_state.tensor */
#define BP_VALUE_LAGS 6
#define BP_VALUE_CLASSES 4
#define BP_GROUPS 3
#define BP_RECORD_SIZE 10
#define BP_PAUSE_STEPS 4096

enum bp_ethos_u_op { BP_PLAIN_TENSOR, BP_WEIGHT_STREAM, BP_RECORDS };

/* A slice's weights, or its runs of zeros. A chunk of the stream has the quotients of some of
 * these symbols, and the next chunk has their remainders. */
typedef struct {
    uint32_t queue[BP_QUEUE];
    uint32_t carry; /* how much of the next quotient earlier chunks had */
    uint16_t count, started, finished;
    uint16_t passed; /* taken from a reader's queue, or put into a writer's */
    uint8_t width;   /* of a remainder */
} bp_lane;

typedef struct {
    bp_lane weights, runs;
    uint16_t palette[32];
    uint8_t palette_size, entry_width, offset;
    uint8_t is_fixed, is_truncated, has_new_palette, is_end;
    uint8_t bit_count;
    uint32_t bits; /* read but not used, or written but not yet a whole byte */
} bp_stream;

typedef struct {
    bp_stream stream;
    uint32_t address; /* of the next block */
    uint32_t repeats; /* the stream's next values are `value`, this many times */
    int16_t value;
    uint8_t block_left, block[BP_BLOCK_SIZE];
} bp_reader;

typedef struct {
    bp_stream stream;
    uint32_t run, last_run;
    uint32_t zeros_due; /* values that the patch has already given as zero */
    uint8_t lacks_outer_runs, head, tail, bytes[64];
} bp_writer;

typedef struct {
    bp_reader old;
    bp_writer next;
    uint32_t position, skip;
    uint16_t lag[BP_VALUE_LAGS];
    int8_t weight[BP_VALUE_LAGS];
    uint8_t was_zero; /* old zeros in a row, up to 3 */
} bp_weights;

/* Records whose scales changed by about the same factor. */
typedef struct {
    uint32_t scale_ratio, bias_ratio;
    int32_t scale_level, bias_level[2];
} bp_group;

typedef struct {
    uint32_t left, padding, layout, group_count;
    bp_group groups[BP_GROUPS];
    uint16_t group_odds[3][4];
    uint8_t bias_group; /* while the bias is still to come: one more than the group */
    uint8_t unsent, record[BP_RECORD_SIZE];
} bp_records;

typedef struct {
    /* What is learned lasts from one operation to the next. */
    int32_t level[BP_VALUE_CLASSES][9]; /* by the old value, and by the size of the lags' changes */
    uint16_t has_other_shift[BP_GROUPS], has_low_bits;
    union {
        bp_weights weights;
        bp_records records;
    } op;
} bp_ethos_u;

#endif
