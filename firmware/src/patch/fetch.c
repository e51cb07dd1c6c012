/* Everything that the decoder reads from flash, and the checks that keep it within bounds. */
#include <string.h>

#include "patch_state.h"

#define FLOAT_ONE 0x3F800000ul

void bp_read(bp_run *run, uint32_t address, uint8_t *to, uint32_t size) {
    bp_state *state = run->state;
    int (*read)(void *, uint32_t, uint8_t *, uint32_t) = run->io->read_base;
    uint32_t end = state->base_size;
    if (address >= end) {
        address -= end;
        end = state->made;
        read = run->io->read_result;
    }
    if (address >= end || size > end - address ||
        (state->window && address + state->window < state->made)) {
        state->error = BLOB_PATCH_E_DAMAGED;
    }
    if (!state->error && read(run->io->user, address, to, size)) {
        state->error = BLOB_PATCH_E_READ;
    }
    if (state->error) {
        memset(to, 0, size);
    }
}

static uint32_t word_at(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

uint32_t bp_read_word(bp_run *run, uint32_t address) {
    uint8_t bytes[4];
    bp_read(run, address, bytes, 4);
    return word_at(bytes);
}

/* Integers use the ratio with 26 fraction bits. One of 16 or more may count as zero. */
void bp_select_channel(bp_run *run, uint32_t channel) {
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *field = tensor->field;
    uint32_t mode = field[BP_RATIO], at = field[BP_SCALE] + 4 * channel;
    uint32_t dividend = mode == BP_RATIO_GIVEN ? field[BP_SCALE] : FLOAT_ONE, divisor = FLOAT_ONE;
    uint32_t down;
    if (mode == BP_RATIO_SCALES) {
        dividend = bp_read_word(run, at);
        at += field[BP_SCALE_SHIFT];
    }
    if (mode >= BP_RATIO_TIMES) {
        *(mode == BP_RATIO_TIMES ? &dividend : &divisor) =
            bp_read_word(run, run->state->base_size + at);
    }
    tensor->channel = channel;
    tensor->ratio = bp_divide(dividend, divisor);
    down = (uint32_t)(-26 - tensor->ratio.exponent);
    tensor->fixed_ratio = down > 31 ? 0 : tensor->ratio.mantissa >> down;
}

/* Reads `count` elements. Integers come out signed, with unsigned ones moved down by half. */
static void load(bp_run *run, uint32_t address, uint32_t first, uint32_t count, uint32_t *to) {
    const bp_tensor *tensor = &run->state->tensor;
    uint8_t bytes[4 * BP_CHUNK + 4];
    uint32_t size = tensor->bits / 8u, flip = tensor->flip, i;
    if (size == 1) {
        bp_read(run, address + first, bytes, count);
        while (count--) {
            to[count] = (uint32_t)(int8_t)(bytes[count] ^ flip);
        }
    } else if (size == 0) {
        bp_read(run, address + first / 2, bytes, (first % 2 + count + 1) / 2);
        for (i = 0, first %= 2; i < count; i++, first++) {
            uint32_t nibble = (uint32_t)bytes[first / 2] >> first % 2 * 4 & 15;
            to[i] = (nibble ^ flip ^ 8) - 8;
        }
    } else {
        bp_read(run, address + first * size, bytes, count * size);
        for (i = 0; i < count; i++) {
            const uint8_t *at = bytes + i * size;
            int32_t value = size == 2 ? (int16_t)(at[0] | at[1] << 8) : (int32_t)word_at(at);
            to[i] = (uint32_t)(value >> tensor->field[BP_SPARE]);
        }
    }
}

static void load_base(bp_run *run, uint32_t row, uint32_t column, uint32_t count, uint32_t *to) {
    const bp_tensor *tensor = &run->state->tensor;
    uint32_t width = tensor->field[BP_BASE_WIDTH];
    if (column + count > width) {
        memset(to, 0, count * sizeof *to);
        count = column < width ? width - column : 0;
    }
    if (count) {
        load(run, tensor->source, row * width + column, count, to);
    }
}

/* Adds a share of how the elements at another place changed. */
static void add_tap(bp_run *run, const bp_tap *tap, uint32_t column, uint32_t count) {
    bp_tensor *tensor = &run->state->tensor;
    uint32_t row = tensor->row - tap->rows_back, now[BP_CHUNK], *then = tensor->base, i;
    uint32_t offset = tensor->field[BP_OFFSET], weight = tap->weight;
    /* Where the ratio changes along a row, taps do without it. */
    int32_t ratio = tensor->field[BP_BLOCK] == 1 ? tap->fixed_ratio : 1l << 26;
    load(run, tensor->start, row * tensor->field[BP_WIDTH] + column, count, now);
    load_base(run, row, column, count, then);
    if (tensor->exponent_bits) {
        for (i = 0; i < count; i++) {
            uint32_t change = bp_float_fixed(tensor, now[i]) - bp_float_fixed(tensor, then[i]);
            tensor->shift[i] += (change - offset) * weight;
        }
        return;
    }
    while (count--) {
        uint32_t scaled = (uint32_t)((int64_t)(int32_t)then[count] * ratio >> 18);
        tensor->shift[count] += ((now[count] << 8) - scaled - offset) * weight;
    }
}

static void start_from_basis(bp_state *state, uint32_t count) {
    bp_tensor *tensor = &state->tensor;
    uint32_t rank = tensor->field[BP_RANK], slot, i;
    const int8_t *basis = &state->scratch.cells[tensor->field[BP_COLUMNS] + tensor->column * rank];
    for (slot = 0; slot < count; slot++, basis += rank) {
        uint32_t sum = 0;
        for (i = rank; i--;) {
            sum += tensor->factor[i] * (uint32_t)basis[i];
        }
        tensor->shift[slot] = sum;
    }
}

/* Fills `base` and `shift` for the next elements of the row. */
void bp_fetch_chunk(bp_run *run) {
    bp_tensor *tensor = &run->state->tensor;
    const uint32_t *lag = &tensor->field[BP_LAGS];
    uint32_t column = tensor->column, count = tensor->field[BP_WIDTH] - column, i;
    count = count > tensor->last_slot ? tensor->last_slot + 1u : count;
    start_from_basis(run->state, count);
    for (i = 0; i < tensor->taps; i++) {
        add_tap(run, &tensor->tap[i], column, count);
    }
    for (i = 0; i < BP_LAG_TAPS; i++, lag += 2) {
        if (lag[0] > BP_CHUNK && lag[0] <= column) {
            bp_tap tap;
            tap.rows_back = 0;
            tap.weight = lag[1];
            tap.fixed_ratio = tensor->fixed_ratio;
            add_tap(run, &tap, column - lag[0], count);
        }
    }
    load_base(run, tensor->row, column, count, tensor->base);
}
