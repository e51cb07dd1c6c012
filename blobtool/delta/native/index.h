/* Finds where else, in base or result, the bytes at a position occur. */
#ifndef INDEX_H
#define INDEX_H

#include "encoder.h"

/* Addresses from `start` up to `end` are indexed, every `stride`th. */
typedef struct {
    uint32_t start, end, stride;
} stretch;

/* Addresses grouped by the hash of their first `key_size` bytes, 4 or 16, ascending within a group.
 */
typedef struct {
    uint32_t key_size, hash_bits;
    uint32_t *group_end, *addresses;
} byte_index;

typedef struct {
    const uint32_t *first, *end;
} address_list;

/* Stretches ascend and do not overlap. Returns 0 on success. */
int index_build(byte_index *index, const pair *files, uint32_t key_size, const stretch *stretches,
                size_t count);
void index_free(byte_index *index);

address_list index_find(const byte_index *index, const uint8_t *key);

/* The first entry that is not below `address`. */
const uint32_t *index_seek(address_list list, uint32_t address);

#endif
