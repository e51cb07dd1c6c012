/* Decompresses an Ethos-U weight stream from flash, a chunk at a time. */
#include "patch_state.h"

#if BLOB_WITH_ETHOS_U

#define NO_RUNS 6
#define END 7
#define FIXED_WIDTH 7

static uint32_t read_bits(bp_run *run, uint32_t count) {
    bp_reader *reader = &bp_weights_of(run)->old;
    bp_stream *stream = &reader->stream;
    uint32_t bits;
    while (stream->bit_count < count) {
        if (!reader->block_left) {
            bp_read(run, reader->address, reader->block, BP_BLOCK_SIZE);
            reader->address += BP_BLOCK_SIZE;
            reader->block_left = BP_BLOCK_SIZE;
        }
        bits = reader->block[BP_BLOCK_SIZE - reader->block_left--];
        stream->bits |= bits << stream->bit_count;
        stream->bit_count += 8;
    }
    bits = stream->bits & ((1ul << count) - 1);
    stream->bits >>= count;
    stream->bit_count -= (uint8_t)count;
    return bits;
}

static uint32_t header_bits(bp_run *run, const bp_stream *stream, uint32_t count) {
    return stream == &bp_weights_of(run)->old.stream ? read_bits(run, count)
                                                     : bp_pass_bits(run, count);
}

static void begin_lane(bp_lane *lane, uint32_t count, uint32_t width) {
    lane->count = (uint16_t)count;
    lane->width = (uint8_t)width;
    lane->carry = lane->started = lane->finished = lane->passed = 0;
}

void bp_begin_slice(bp_run *run, bp_stream *stream) {
    uint32_t run_width = header_bits(run, stream, 3), count, width, i;
    if (run_width == END) {
        stream->is_end = 1;
        return;
    }
    count = header_bits(run, stream, 15) + 1;
    width = header_bits(run, stream, 3);
    if (run_width == 4 || run_width == 5 || width == 6) {
        run->state->error = BLOB_PATCH_E_DAMAGED;
    }
    stream->is_truncated = (uint8_t)header_bits(run, stream, 1);
    stream->has_new_palette = (uint8_t)header_bits(run, stream, 1);
    if (stream->has_new_palette) {
        stream->offset = (uint8_t)header_bits(run, stream, 5);
        i = header_bits(run, stream, 5);
        stream->palette_size = (uint8_t)(i + (i != 0));
        stream->entry_width = (uint8_t)header_bits(run, stream, 3);
        for (i = 0; i < stream->palette_size; i++) {
            stream->palette[i] = (uint16_t)header_bits(run, stream, stream->entry_width + 2u);
        }
    }
    stream->is_fixed = width == FIXED_WIDTH;
    if (stream->is_fixed) {
        width = stream->palette_size ? bp_bit_length(stream->palette_size - 1u)
                                     : stream->entry_width + 2u;
    }
    begin_lane(&stream->weights, count, width);
    begin_lane(&stream->runs, run_width == NO_RUNS ? 0 : count + stream->has_new_palette,
               run_width);
}

/* The lanes take turns, so that neither gets far ahead of the other. */
bp_chunk bp_next_chunk(const bp_stream *stream) {
    const bp_lane *weights = &stream->weights, *runs = &stream->runs;
    bp_chunk chunk = {0, 0};
    if (weights->started < weights->count &&
        (!runs->count || weights->started < runs->started + 8)) {
        chunk.weights = weights->width > 5 ? 8 : 12;
    }
    if (runs->started < runs->count && runs->started <= weights->started) {
        chunk.runs = runs->width == 3 ? 8 : 12;
    }
    return chunk;
}

static void read_quotient(bp_lane *lane, uint32_t part, uint32_t goes_on) {
    lane->carry += part;
    if (!goes_on && lane->started < lane->count) {
        lane->queue[lane->started++ % BP_QUEUE] = lane->carry << lane->width;
        lane->carry = 0;
    }
}

static void read_remainders(bp_run *run, bp_lane *lane, uint32_t end) {
    while (lane->finished < end) {
        lane->queue[lane->finished++ % BP_QUEUE] += read_bits(run, lane->width);
    }
}

static void read_chunk(bp_run *run, bp_stream *stream) {
    bp_chunk chunk = bp_next_chunk(stream);
    uint32_t weights_end = stream->weights.started, runs_end = stream->runs.started;
    uint32_t flags = read_bits(run, stream->is_fixed ? 0 : chunk.weights);
    uint32_t unary = read_bits(run, chunk.runs);
    for (; chunk.runs--; unary >>= 1) {
        read_quotient(&stream->runs, unary & 1, unary & 1);
    }
    for (; chunk.weights--; flags >>= 1) {
        uint32_t part = flags & 1 ? 1 + read_bits(run, 1) : 0;
        read_quotient(&stream->weights, part, part == 2 && !stream->is_truncated);
    }
    read_remainders(run, &stream->weights, weights_end);
    read_remainders(run, &stream->runs, runs_end);
}

void bp_step_reader(bp_run *run) {
    bp_reader *reader = &bp_weights_of(run)->old;
    bp_stream *stream = &reader->stream;
    bp_lane *lane = &stream->weights;
    uint32_t symbol;
    if (stream->runs.count && stream->runs.passed < lane->passed + stream->has_new_palette) {
        lane = &stream->runs;
    }
    if (lane->passed == lane->count) {
        bp_begin_slice(run, stream);
    } else if (lane->passed == lane->finished) {
        read_chunk(run, stream);
    } else if (symbol = lane->queue[lane->passed++ % BP_QUEUE], lane == &stream->runs) {
        reader->value = 0;
        reader->repeats = symbol;
    } else {
        symbol = symbol < stream->palette_size ? stream->palette[symbol]
                                               : symbol - stream->palette_size + stream->offset;
        reader->value = (int16_t)(symbol >> 1 & 255);
        reader->value = symbol & 1 ? (int16_t)-reader->value : reader->value;
        reader->repeats = 1;
    }
}

#endif
