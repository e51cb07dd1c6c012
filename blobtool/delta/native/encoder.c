/* Compiles the decoder's model again, privately, on top of a range encoder. */
#define KNOWN(value) ((uint32_t)(value))
#define SHARED static

#include "encoder.h"

#include <math.h>
#include <stdlib.h>

#include "patch/element.c"
#include "patch/ethos_u_reader.c"
#include "patch/ethos_u_records.c"
#include "patch/ethos_u_weights.c"
#include "patch/ethos_u_writer.c"
#include "patch/fetch.c"
#include "patch/floats.c"
#include "patch/ops.c"
#include "patch/residual.c"
#include "patch/symbols.c"
#include "patch/tensor.c"

#define TOP (1ul << 24)

static encoder *encoder_of(bp_state *state) { return (encoder *)(void *)state; }

static void put_byte(encoder *self, uint8_t byte, int carry) {
    size_t at = self->size;
    if (at == self->capacity) {
        uint8_t *larger = realloc(self->body, 2 * at);
        if (!larger) {
            self->fault = "out of memory";
            self->size--;
            return;
        }
        self->body = larger;
        self->capacity = 2 * at;
    }
    self->body[at] = byte;
    while (carry && at) {
        carry = ++self->body[--at] == 0;
    }
}

static void shift_out(encoder *self) {
    put_byte(self, (uint8_t)(self->low >> 24), (int)(self->low >> 32));
    self->size++;
    self->low = (self->low & (TOP - 1)) << 8;
    self->state.range <<= 8;
}

/* A trial only counts bytes, and does so without a branch that could be mispredicted. */
static inline void narrow(encoder *self, uint64_t start, uint32_t range) {
    if (!self->body) {
        uint32_t bytes = (range < TOP) + (range < TOP >> 8);
        self->state.range = range << 8 * bytes;
        self->size += bytes;
        return;
    }
    self->low += start;
    self->state.range = range;
    while (self->state.range < TOP) {
        shift_out(self);
    }
}

static void bp_start(bp_state *state) { state->range = 0xFFFFFF00; }

static inline uint32_t bp_bit(bp_state *state, uint32_t one, uint32_t known) {
    uint32_t bound = (uint32_t)((uint64_t)state->range * one >> 16);
    uint32_t is_zero = known ? 0 : ~0u;
    narrow(encoder_of(state), bound & is_zero, bound + ((state->range - 2 * bound) & is_zero));
    return known != 0;
}

static uint32_t bp_raw(bp_state *state, uint32_t count, uint32_t known) {
    uint32_t value = 0;
    while (count) {
        uint32_t now = count < 8 ? count : 8, part;
        count -= now;
        part = known >> count & ((1u << now) - 1);
        value = value << now | part;
        narrow(encoder_of(state), (uint64_t)part * (state->range >> now), state->range >> now);
    }
    return value;
}

uint32_t bp_planned(bp_run *run) {
    encoder *self = encoder_of(run->state);
    if (self->plan.values == self->plan.end) {
        self->fault = "the plan ends early";
        return 0;
    }
    return *self->plan.values++;
}

uint32_t bp_wanted_bytes(bp_run *run, uint32_t offset, uint32_t size) {
    const encoder *self = encoder_of(run->state);
    uint32_t at = self->state.made + offset, left = self->files.result_size - at;
    if (at >= self->files.result_size) {
        return 0;
    }
    return load_bytes(self->files.result + at, size < left ? size : left);
}

uint32_t bp_wanted_bits(bp_run *run, uint32_t count) {
    const bp_writer *writer = &bp_weights_of(run)->next;
    uint32_t bits = bp_wanted_bytes(run, (uint8_t)(writer->head - writer->tail), 4);
    return bits >> writer->stream.bit_count & ((1u << count) - 1);
}

uint32_t bp_wanted_element(bp_run *run) {
    const encoder *self = encoder_of(run->state);
    const bp_tensor *tensor = &self->state.tensor;
    const uint8_t *at = self->files.result + self->state.made;
    uint32_t flip = tensor->flip;
    switch (tensor->bits) {
    case 4: return ((uint32_t)(tensor->nibble ? *at >> 4 : *at & 15) ^ flip ^ 8) - 8;
    case 8: return (uint32_t)(int8_t)(*at ^ flip);
    case 16: return (uint32_t)(int16_t)(at[0] | at[1] << 8);
    default: return (uint32_t)((int32_t)little_word(at) >> tensor->field[BP_SPARE]);
    }
}

static uint32_t planned_step(encoder *self, size_t index) {
    if (index >= self->plan.step_count) {
        self->fault = "the plan lacks steps";
        return 0;
    }
    return self->plan.steps[index];
}

uint32_t bp_wanted_steps(bp_run *run) {
    const bp_tensor *tensor = &run->state->tensor;
    return planned_step(encoder_of(run->state),
                        (size_t)tensor->row * tensor->field[BP_WIDTH] + tensor->column);
}

uint32_t bp_wanted_value(bp_run *run) {
    return planned_step(encoder_of(run->state), bp_weights_of(run)->position);
}

/* How many bits below the last one of exponent `floor` a value's leading bit is; 0 for a zero. */
uint32_t bp_wanted_depth(const bp_tensor *tensor, uint32_t value, int32_t floor) {
    bp_factor parts = unpack(tensor, value);
    uint32_t length = bp_bit_length((uint32_t)parts.mantissa);
    return length ? (uint32_t)(floor - parts.exponent) + 1 - length : 0;
}

int pair_read_base(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    memcpy(to, ((const pair *)user)->base + offset, size);
    return 0;
}

int pair_read_result(void *user, uint32_t offset, uint8_t *to, uint32_t size) {
    memcpy(to, ((const pair *)user)->result + offset, size);
    return 0;
}

void encoder_init(encoder *self, pair files, uint32_t window, uint32_t codec) {
    blob_patch_header header;
    memset(&header, 0, sizeof header);
    header.base_size = files.base_size;
    header.result_size = files.result_size;
    header.window = window;
    header.is_codec_2 = codec == 2;
    memset(self, 0, sizeof *self);
    bp_reset(&self->state, &header);
    bp_start(&self->state);
    self->state.phase = BP_OP;
    self->files = files;
    self->capacity = 4096;
    self->body = malloc(self->capacity);
    self->fault = self->body ? NULL : "out of memory";
}

/* A weight stream comes out right only if Vela wrote it as the decoder does. */
static int is_pending_right(bp_run *run) {
    uint32_t size = run->state->pending_size;
    return !size || run->state->pending == bp_wanted_bytes(run, 0, size);
}

void encoder_run(encoder *self, plan values) {
    bp_state *state = &self->state;
    blob_patch_io io = {pair_read_base, pair_read_result, &self->files};
    bp_run run = {state, &io, 0, 0};
    self->plan = values;
    while (!self->fault && (state->phase != BP_OP || self->plan.values != self->plan.end)) {
        uint32_t size;
        if (state->phase == BP_ELEMENT) {
            bp_step_element(&run);
        } else {
            bp_step(&run);
        }
        size = state->pending_size + state->copy_size;
        if (state->error || size > state->result_size - state->made) {
            self->fault = "the plan breaks the format";
        } else if (self->size > self->capacity) {
            self->fault = "the trial is past its limit";
        } else if (state->kind > 1 && !is_pending_right(&run)) {
            self->fault = "the plan makes other bytes";
        } else if (size) {
            state->made += size;
            while (self->marks != self->marks_end && self->marks[0] <= state->made) {
                *self->marks++ = encoder_bits(self);
            }
            state->last_byte = self->files.result[state->made - 1];
            state->pending_size = 0;
            state->copy_size = 0;
        }
    }
}

double encoder_bits(const encoder *self) {
    return 8.0 * (double)self->size + 32 - log2(self->state.range);
}

/* The lowest number in the range whose last three bytes are zeros, which are then left out. */
void encoder_finish(encoder *self) {
    self->low += TOP - 1;
    shift_out(self);
}

uint32_t literal_context_at(uint32_t last_byte, uint32_t position) {
    return literal_context(last_byte, position);
}

uint32_t add_steps(uint32_t fraction_bits, uint32_t exponent_bits, uint32_t value, uint32_t count,
                   int32_t exponent) {
    bp_tensor tensor;
    tensor.fraction_bits = (uint8_t)fraction_bits;
    tensor.exponent_bits = (uint8_t)exponent_bits;
    return bp_float_plus(&tensor, value, count, exponent);
}

static int append(word_list *list, uint32_t word, size_t times) {
    if (list->size + times > list->capacity) {
        uint32_t *larger = realloc(list->words, 2 * (list->size + times) * sizeof word);
        if (!larger) {
            return 0;
        }
        list->words = larger;
        list->capacity = 2 * (list->size + times);
    }
    while (times--) {
        list->words[list->size++] = word;
    }
    return 1;
}

int read_weight_stream(const uint8_t *bytes, uint32_t size, word_list *values, word_list *runs) {
    pair files = {bytes, NULL, size, 0};
    blob_patch_io io = {pair_read_base, pair_read_result, &files};
    bp_state state = {.base_size = size};
    bp_run run = {&state, &io, 0, 0};
    bp_reader *reader = &bp_weights_of(&run)->old;
    const bp_stream *stream = &reader->stream;
    const bp_lane *lane = &stream->runs;
    uint32_t slice_start = 0;
    int is_sound = 1;
    memset(&state.scratch, 0, sizeof state.scratch);
    while (is_sound && !stream->is_end) {
        uint32_t passed = lane->passed;
        bp_step_reader(&run);
        if (!lane->passed && !stream->weights.passed) {
            slice_start = (uint32_t)values->size;
        }
        if (lane->passed > passed && (lane->passed == lane->count || !stream->weights.passed)) {
            is_sound = append(runs, slice_start, 1) && append(runs, reader->repeats, 1);
        }
        is_sound &= !state.error && append(values, (uint32_t)reader->value, reader->repeats);
        reader->repeats = 0;
    }
    return is_sound;
}
