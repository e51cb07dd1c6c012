#include "parser.h"

#include <stdlib.h>
#include <string.h>

#include "prices.h"

#define HORIZON 4096              /* a path is settled at least this often */
#define NEIGHBOURS 8              /* index entries tried on each side of the likeliest offset */
#define HOPELESS (10 * BIT_PRICE) /* a node this much dearer than a further one is dropped */
#define UNREACHED UINT32_MAX
#define NO_JUMP BP_OPS

/* The cheapest known way to a position, and the state that it leaves the decoder in. */
typedef struct {
    uint32_t price, from;
    uint32_t source[3], base_source, words[BP_RECENT];
    uint8_t op, jump;
} node;

struct parser {
    byte_index short_keys, long_keys;
    node nodes[HORIZON + 1];
    uint32_t script[4 * HORIZON + 4];
    const encoder *encoder;
    uint32_t start, end, furthest;
    /* A copy that passes the horizon ends the path. */
    node leap;
    uint32_t leap_end;
};

static uint32_t common_length(const uint8_t *a, const uint8_t *b, uint32_t most) {
    uint32_t length = 0;
    while (most - length >= 8 && !memcmp(a + length, b + length, 8)) {
        length += 8;
    }
    while (length < most && a[length] == b[length]) {
        length++;
    }
    return length;
}

/* How many bytes the decoder may take from `address` while it makes `position`. */
static uint32_t readable(const parser *self, uint32_t address, uint32_t position) {
    const bp_state *state = &self->encoder->state;
    uint32_t offset = address, size = self->end - position;
    if (address >= state->base_size) {
        offset -= state->base_size;
        size = offset < position ? size : 0;
    } else if (size > state->base_size - address) {
        size = state->base_size - address;
    }
    return state->window && (uint64_t)offset + state->window < position ? 0 : size;
}

static void reach(parser *self, uint32_t to, const node *way) {
    if (to > HORIZON) {
        uint64_t gained = (uint64_t)to * 2, given = (uint64_t)self->leap_end * 2;
        if (!self->leap_end || gained + self->leap.price > given + way->price) {
            self->leap = *way;
            self->leap_end = to;
        }
        return;
    }
    while (self->furthest < to) {
        self->nodes[++self->furthest].price = UNREACHED;
    }
    if (way->price < self->nodes[to].price) {
        self->nodes[to] = *way;
    }
}

/* The state after moving to `source`, by the cheapest kind of jump. */
static node after_jump(const parser *self, uint32_t at, uint32_t source) {
    const bp_state *state = &self->encoder->state;
    node way = self->nodes[at];
    way.from = at;
    way.jump = NO_JUMP;
    if (source == way.source[0]) {
        return way;
    }
    if (source == way.source[1] || source == way.source[2]) {
        way.jump = source == way.source[1] ? BP_JUMP_SECOND : BP_JUMP_THIRD;
    } else if (self->start + at + source < state->base_size) {
        way.jump = BP_JUMP_BASE;
        way.price += price_of_number(state, BP_N_BASE, state->numbers[BP_N_BASE].recent,
                                     source - way.base_source);
        way.base_source = source;
    } else {
        way.jump = BP_JUMP_RESULT;
        way.price += price_of_number(state, BP_N_DISTANCE, state->numbers[BP_N_DISTANCE].recent,
                                     state->base_size - source);
    }
    way.price += price_of_op(state, way.op, way.jump);
    way.op = way.jump;
    way.source[2] = way.source[way.jump == BP_JUMP_SECOND ? 2 : 1];
    way.source[1] = way.source[0];
    way.source[0] = source;
    return way;
}

static void try_copy(parser *self, node way, uint32_t length) {
    const bp_state *state = &self->encoder->state;
    uint32_t kind = way.jump == NO_JUMP ? BP_N_LENGTH : BP_N_JUMP_LENGTH;
    way.price += price_of_op(state, way.op, BP_COPY) +
                 price_of_number(state, kind, state->numbers[kind].recent, length);
    way.op = BP_COPY;
    reach(self, way.from + length, &way);
}

static void try_copies(parser *self, uint32_t at, uint32_t source, uint32_t length) {
    node way = after_jump(self, at, source);
    uint32_t odd = (self->start + at + length) % 4;
    try_copy(self, way, length);
    if (odd && odd < length) { /* Stopping short leaves a whole word to adjust. */
        try_copy(self, way, length - odd);
    }
}

static void try_word(parser *self, node way, uint32_t change) {
    const bp_state *state = &self->encoder->state;
    uint32_t rank = 0;
    way.price +=
        price_of_op(state, way.op, BP_WORD) + price_of_number(state, BP_N_WORD, way.words, change);
    way.op = BP_WORD;
    while (rank < BP_RECENT - 1 && way.words[rank] != change) {
        rank++;
    }
    memmove(way.words + 1, way.words, rank * sizeof change);
    way.words[0] = change;
    reach(self, way.from + 4, &way);
}

static void try_recent_source(parser *self, uint32_t at, uint32_t source) {
    const pair *files = &self->encoder->files;
    uint32_t position = self->start + at, address = position + source;
    uint32_t most = readable(self, address, position), length;
    const uint8_t *wanted = files->result + position;
    if (!most) {
        return;
    }
    length = common_length(bytes_at(files, address), wanted, most);
    if (length) {
        try_copies(self, at, source, length);
    }
    if (length < 4 && most >= 4 && position % 4 == 0 &&
        (address < files->base_size || address - files->base_size + 4 <= position)) {
        try_word(self, after_jump(self, at, source),
                 little_word(wanted) - little_word(bytes_at(files, address)));
    }
}

/* Walks away from the likeliest offset. Further ones are dearer, so they must match for longer. */
static void try_entries(parser *self, uint32_t at, const uint32_t *entry, ptrdiff_t room,
                        ptrdiff_t direction) {
    const pair *files = &self->encoder->files;
    uint32_t position = self->start + at, longest = SHORT_KEY - 1;
    const uint8_t *wanted = files->result + position;
    ptrdiff_t i;
    for (i = 0; i < room && i < NEIGHBOURS; i++) {
        uint32_t address = entry[direction < 0 ? -1 - i : i];
        uint32_t most = readable(self, address, position), length;
        if (most <= longest || bytes_at(files, address)[longest] != wanted[longest]) {
            continue;
        }
        length = common_length(bytes_at(files, address), wanted, most);
        if (length > longest) {
            longest = length;
            try_copies(self, at, address - position, length);
        }
    }
}

static void try_index(parser *self, uint32_t at, const byte_index *index) {
    const pair *files = &self->encoder->files;
    uint32_t position = self->start + at;
    address_list list, in_base, in_result;
    const uint32_t *likely;
    if (self->end - position < index->key_size) {
        return;
    }
    in_base = in_result = list = index_find(index, files->result + position);
    in_base.end = in_result.first = index_seek(list, files->base_size);
    likely = index_seek(in_base, position + self->nodes[at].base_source);
    try_entries(self, at, likely, in_base.end - likely, 1);
    try_entries(self, at, likely, likely - in_base.first, -1);
    likely = index_seek(in_result, files->base_size + position);
    try_entries(self, at, likely, likely - in_result.first, -1);
}

static void expand(parser *self, uint32_t at) {
    const bp_state *state = &self->encoder->state;
    const node *here = &self->nodes[at];
    node way = after_jump(self, at, here->source[0]);
    uint32_t i;
    way.price += price_of_op(state, way.op, BP_LITERAL) +
                 price_of_literal(state, self->encoder->files.result, self->start + at);
    way.op = BP_LITERAL;
    reach(self, at + 1, &way);
    for (i = 0; i < 3; i++) {
        try_recent_source(self, at, here->source[i]);
    }
    try_recent_source(self, at, here->base_source);
    try_index(self, at, &self->short_keys);
    try_index(self, at, &self->long_keys);
}

/* Writes the path backwards from its last node, and returns where its script starts. */
static uint32_t *write_path(parser *self, const node *last, uint32_t at, uint32_t *script) {
    while (at) {
        if (last->op == BP_COPY) {
            *--script = at - last->from;
        }
        *--script = last->op;
        if (last->jump == BP_JUMP_BASE) {
            *--script = last->source[0];
        } else if (last->jump == BP_JUMP_RESULT) {
            *--script = self->encoder->files.base_size - last->source[0];
        }
        if (last->jump != NO_JUMP) {
            *--script = last->jump;
        }
        at = last->from;
        last = &self->nodes[at];
    }
    return script;
}

/* Searches until all paths meet in one node, and plans the way there. */
static plan settle_path(parser *self) {
    const bp_state *state = &self->encoder->state;
    uint32_t *script_end = self->script + sizeof self->script / sizeof self->script[0];
    node *first = self->nodes;
    plan path = {NULL, script_end, NULL, 0};
    uint32_t at = 0;
    self->start = state->made;
    self->furthest = self->leap_end = first->price = 0;
    first->op = state->op;
    first->base_source = state->base_source;
    memcpy(first->source, state->source, sizeof first->source);
    memcpy(first->words, state->numbers[BP_N_WORD].recent, sizeof first->words);
    do {
        if (self->nodes[at].price <= self->nodes[self->furthest].price + HOPELESS) {
            expand(self, at);
        }
    } while (++at < self->furthest && !self->leap_end);
    path.values = self->leap_end ? write_path(self, &self->leap, self->leap_end, script_end)
                                 : write_path(self, &self->nodes[at], at, script_end);
    return path;
}

void parser_encode(parser *self, encoder *to, uint32_t end) {
    self->encoder = to;
    self->end = end;
    while (to->state.made < end && !to->fault) {
        encoder_run(to, settle_path(self));
    }
}

uint32_t parser_find(const parser *self, const pair *files, uint32_t position, uint32_t near,
                     uint32_t most, uint32_t *address) {
    address_list list = index_find(&self->long_keys, files->result + position);
    const uint32_t *entry = index_seek(list, near);
    uint32_t longest = 0, tries = 2 * NEIGHBOURS;
    entry = entry - list.first > NEIGHBOURS ? entry - NEIGHBOURS : list.first;
    for (; tries-- && entry < list.end && *entry < files->base_size; entry++) {
        uint32_t room = files->base_size - *entry;
        uint32_t length = common_length(files->base + *entry, files->result + position,
                                        room < most ? room : most);
        if (length > longest || (length == longest && *entry <= near)) {
            longest = length;
            *address = *entry;
        }
    }
    return longest;
}

parser *parser_new(const pair *files, const stretch *stretches, size_t count) {
    parser *self = calloc(1, sizeof *self);
    stretch *dense = malloc((count + 1) * sizeof *dense);
    size_t dense_count = 0, i;
    for (i = 0; dense && i < count; i++) {
        if (stretches[i].stride == 1) {
            dense[dense_count++] = stretches[i];
        }
    }
    if (!self || !dense || index_build(&self->short_keys, files, SHORT_KEY, dense, dense_count) ||
        index_build(&self->long_keys, files, LONG_KEY, stretches, count)) {
        parser_free(self);
        self = NULL;
    }
    free(dense);
    return self;
}

void parser_free(parser *self) {
    if (self) {
        index_free(&self->short_keys);
        index_free(&self->long_keys);
        free(self);
    }
}
