/* The host's encoder: the decoder's own model, driven by a plan and writing instead of reading. */
#ifndef ENCODER_H
#define ENCODER_H

#include <stddef.h>
#include <stdint.h>

#include "patch/patch_state.h"

typedef struct {
    const uint8_t *base, *result;
    uint32_t base_size, result_size;
} pair;

/* The planned values, in the order in which the decoder asks for them. */
typedef struct {
    const uint32_t *values, *end;
    const uint32_t *steps; /* one per element of a stepped float tensor, or of a weight stream */
    size_t step_count;
} plan;

typedef struct {
    bp_state state; /* first, so that the model's pointer to it is one to the encoder */
    pair files;
    plan plan;
    uint64_t low;
    uint8_t *body; /* NULL in a trial, which only counts, and gives up at `capacity` */
    size_t size, capacity;
    const char *fault;
    double *marks, *marks_end; /* ascending offsets; each becomes the bits spent up to there */
} encoder;

static inline const uint8_t *bytes_at(const pair *files, uint32_t address) {
    return address < files->base_size ? files->base + address
                                      : files->result + (address - files->base_size);
}

static inline uint32_t little_word(const uint8_t *at) {
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

/* Callbacks for blob_patch_io, with a pair as `user`. */
int pair_read_base(void *user, uint32_t offset, uint8_t *to, uint32_t size);
int pair_read_result(void *user, uint32_t offset, uint8_t *to, uint32_t size);

void encoder_init(encoder *self, pair files, uint32_t window, uint32_t codec);
void encoder_run(encoder *self, plan values);
double encoder_bits(const encoder *self);
void encoder_finish(encoder *self);

typedef struct {
    uint32_t *words;
    size_t size, capacity;
} word_list;

/* Decompresses an Ethos-U weight stream. `runs` gets a pair for each slice's leading run and last
 * run: the position of the slice's first value, and the run's length. Returns 0 on failure. */
int read_weight_stream(const uint8_t *bytes, uint32_t size, word_list *values, word_list *runs);

/* Pieces of the model that the planners need. */
uint32_t literal_context_at(uint32_t last_byte, uint32_t position);
uint32_t add_steps(uint32_t fraction_bits, uint32_t exponent_bits, uint32_t value, uint32_t count,
                   int32_t exponent);

#endif
