/* The decoder's API: moves bytes in and out between steps. */
#include "patch_state.h"

typedef char state_fits_its_box[sizeof(bp_state) <= sizeof(blob_patch) ? 1 : -1];
typedef char codec_2_fits_the_scratch[sizeof(bp_ethos_u) <= BP_SCRATCH ? 1 : -1];

void blob_patch_init(blob_patch *patch, const blob_patch_header *header) {
    bp_reset((bp_state *)(void *)patch, header);
}

uint32_t blob_patch_taken(const blob_patch *patch) {
    return ((const bp_state *)(const void *)patch)->taken;
}

uint32_t blob_patch_made(const blob_patch *patch) {
    return ((const bp_state *)(const void *)patch)->made;
}

#if BLOB_WITH_ETHOS_U
uint32_t blob_patch_codec(const blob_patch *patch) {
    return ((const bp_state *)(const void *)patch)->kind ? 2 : 1;
}
#endif

static void copy(bp_run *run, blob_patch_buffers *buffers) {
    bp_state *state = run->state;
    uint8_t *out = buffers->out;
    uint32_t size = state->copy_size < buffers->out_size ? state->copy_size : buffers->out_size;
    /* A copy may overlap its own output, which repeats a pattern. */
    uint32_t distance = state->base_size - state->source[0];
    uint32_t address = state->made + state->source[0], i = size;
    if (address >= state->base_size && distance < size) {
        i = distance;
    } else if (address < state->base_size && state->copy_size > state->base_size - address) {
        state->error = BLOB_PATCH_E_DAMAGED;
    }
    bp_read(run, address, out, i);
    if (state->error) {
        return;
    }
    for (; i < size; i++) {
        out[i] = out[i - distance];
    }
    state->last_byte = out[size - 1];
    state->copy_size -= size;
    state->made += size;
    buffers->out += size;
    buffers->out_size -= size;
}

/* The word's sign fills the bytes beyond the fourth. */
static void put_pending(bp_state *state, blob_patch_buffers *buffers) {
    uint32_t pending = state->pending;
    state->pending = (uint32_t)((int32_t)pending >> 8);
    state->pending_size--;
    state->made++;
    buffers->out_size--;
    *buffers->out++ = state->last_byte = (uint8_t)pending;
}

/* A step never waits for input, so it starts only with a full ring or the whole body. */
static int fill_ring(bp_state *state, blob_patch_buffers *buffers) {
    while (state->taken - state->read < BP_LOOKAHEAD && state->taken < state->body_size) {
        if (!buffers->in_size) {
            return 0;
        }
        buffers->in_size--;
        state->ring[state->taken++ % BP_LOOKAHEAD] = *buffers->in++;
    }
    return 1;
}

blob_patch_status blob_patch_run(blob_patch *patch, const blob_patch_io *io,
                                 blob_patch_buffers *buffers) {
    bp_state *state = (bp_state *)(void *)patch;
    bp_run run;
    uint32_t steps = 0;
    run.state = state;
    run.io = io;
    while (!state->error) {
        if (state->pending_size) {
            if (!buffers->out_size) {
                return BLOB_PATCH_OUTPUT_FULL;
            }
            put_pending(state, buffers);
            if (state->pending_size) {
                continue;
            }
        }
        if (state->copy_size) {
            if (!buffers->out_size) {
                return BLOB_PATCH_OUTPUT_FULL;
            }
            copy(&run, buffers);
        } else if (state->made == state->result_size) {
            /* Only one body gives these symbols and ends like this. */
            if (state->read == state->body_size + 3 && !(state->code >> 24) &&
                !(BLOB_WITH_ETHOS_U && state->phase > BP_ELEMENT)) {
                return BLOB_PATCH_DONE;
            }
            state->error = BLOB_PATCH_E_DAMAGED;
        } else if (!fill_ring(state, buffers)) {
            return BLOB_PATCH_NEED_INPUT;
        } else if (state->phase == BP_ELEMENT) {
            bp_step_element(&run);
        } else if (BLOB_WITH_ETHOS_U && state->phase == BP_IN_WEIGHTS && ++steps > BP_PAUSE_STEPS) {
            return BLOB_PATCH_PAUSED;
        } else {
            bp_step(&run);
        }
    }
    return (blob_patch_status)state->error;
}
