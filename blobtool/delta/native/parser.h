/* Codes bytes that are not tensors: the cheapest path through literals, words, copies and jumps. */
#ifndef PARSER_H
#define PARSER_H

#include "index.h"

#define SHORT_KEY 4
#define LONG_KEY 16

typedef struct parser parser;

/* Short keys are indexed only where the stride is 1. Returns NULL without memory. */
parser *parser_new(const pair *files, const stretch *stretches, size_t count);
void parser_free(parser *self);

/* Encodes from where the encoder stands up to result byte `end`. */
void parser_encode(parser *self, encoder *to, uint32_t end);

/* Where in the base the longest match of `position` starts; gives its length, up to `most`. */
uint32_t parser_find(const parser *self, const pair *files, uint32_t position, uint32_t near,
                     uint32_t most, uint32_t *address);

#endif
