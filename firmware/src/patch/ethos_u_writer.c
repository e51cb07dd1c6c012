/* Compresses values into an Ethos-U weight stream, bit for bit as Vela does. The host has checked
 * that for each stream that it sends this way. */
#include "patch_state.h"

#if BLOB_WITH_ETHOS_U

static void write_bits(bp_writer *writer, uint32_t bits, uint32_t count) {
    bp_stream *stream = &writer->stream;
    stream->bits |= (bits & ((1ul << count) - 1)) << stream->bit_count;
    for (count += stream->bit_count; count >= 8; count -= 8) {
        writer->bytes[writer->head++ % sizeof writer->bytes] = (uint8_t)stream->bits;
        stream->bits >>= 8;
    }
    stream->bit_count = (uint8_t)count;
}

uint32_t bp_pass_bits(bp_run *run, uint32_t count) {
    uint32_t bits = bp_raw(run->state, count, KNOWN(bp_wanted_bits(run, count)));
    write_bits(&bp_weights_of(run)->next, bits, count);
    return bits;
}

static void enqueue(bp_lane *lane, uint32_t symbol) {
    lane->queue[lane->passed++ % BP_QUEUE] = symbol;
}

static void copy_header(bp_run *run, bp_writer *writer) {
    bp_stream *stream = &writer->stream;
    bp_begin_slice(run, stream);
    if (stream->is_end) {
        while (stream->bit_count || writer->head % BP_BLOCK_SIZE) {
            write_bits(writer, 1, 1);
        }
    } else {
        writer->lacks_outer_runs = stream->runs.count != 0;
    }
}

/* The values alone would not tell where a slice's first and last runs end, so the patch does. */
static void code_outer_runs(bp_run *run, bp_writer *writer) {
    bp_stream *stream = &writer->stream;
    if (stream->has_new_palette) {
        writer->zeros_due = bp_number(run->state, BP_N_RESIDUAL, KNOWN(bp_planned(run)));
        enqueue(&stream->runs, writer->zeros_due);
    }
    writer->last_run = bp_number(run->state, BP_N_RESIDUAL, KNOWN(bp_planned(run)));
}

/* Vela prefers the palette, and outside it writes zero with a minus sign. */
static uint32_t index_of(const bp_stream *stream, int32_t value) {
    uint32_t code = value < 0 ? 1 - 2 * (uint32_t)value : 2 * (uint32_t)value, index;
    for (index = 0; index < stream->palette_size; index++) {
        if (stream->palette[index] == code) {
            return index;
        }
    }
    return index + code + !code - stream->offset;
}

void bp_write_value(bp_writer *writer, int32_t value) {
    bp_stream *stream = &writer->stream;
    bp_lane *weights = &stream->weights, *runs = &stream->runs;
    if (writer->zeros_due) {
        writer->zeros_due--;
        return;
    }
    if (runs->count && weights->passed) {
        if (!value) {
            writer->run++;
            return;
        }
        enqueue(runs, writer->run);
        writer->run = 0;
    }
    enqueue(weights, index_of(stream, value));
    if (runs->count && weights->passed == weights->count) {
        enqueue(runs, writer->zeros_due = writer->last_run);
    }
}

/* Takes up to `most` from the next quotient. Taking less than `enough` ends it. */
static uint32_t quotient_part(bp_lane *lane, uint32_t most, uint32_t enough) {
    uint32_t part;
    if (lane->started == lane->count) {
        return 0;
    }
    part = (lane->queue[lane->started % BP_QUEUE] >> lane->width) - lane->carry;
    part = part < most ? part : most;
    lane->carry += part;
    if (part < enough) {
        lane->carry = 0;
        lane->started++;
    }
    return part;
}

static void write_remainders(bp_writer *writer, bp_lane *lane, uint32_t end) {
    while (lane->finished < end) {
        write_bits(writer, lane->queue[lane->finished++ % BP_QUEUE], lane->width);
    }
}

static void write_chunk(bp_writer *writer, bp_chunk chunk) {
    bp_stream *stream = &writer->stream;
    uint32_t weights_end = stream->weights.started, runs_end = stream->runs.started;
    uint32_t twos = 0, flagged = 0;
    while (chunk.weights--) {
        uint32_t part =
            quotient_part(&stream->weights, stream->is_fixed ? 0 : 2, 2u + stream->is_truncated);
        write_bits(writer, part != 0, !stream->is_fixed);
        twos |= part >> 1 << flagged;
        flagged += part != 0;
    }
    while (chunk.runs--) {
        write_bits(writer, quotient_part(&stream->runs, 1, 1), 1);
    }
    write_bits(writer, twos, flagged);
    write_remainders(writer, &stream->weights, weights_end);
    write_remainders(writer, &stream->runs, runs_end);
}

static int lacks(const bp_lane *lane, uint32_t places) {
    return lane->passed < lane->count && lane->passed < lane->started + places;
}

int bp_step_writer(bp_run *run) {
    bp_writer *writer = &bp_weights_of(run)->next;
    bp_stream *stream = &writer->stream;
    bp_chunk chunk = bp_next_chunk(stream);
    if (writer->lacks_outer_runs) {
        writer->lacks_outer_runs = 0;
        code_outer_runs(run, writer);
    } else if (writer->zeros_due || lacks(&stream->weights, chunk.weights) ||
               lacks(&stream->runs, chunk.runs)) {
        return 0;
    } else if (stream->weights.finished < stream->weights.count ||
               stream->runs.finished < stream->runs.count) {
        write_chunk(writer, chunk);
    } else {
        copy_header(run, writer);
    }
    return 1;
}

#endif
