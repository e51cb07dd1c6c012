#include "index.h"

#include <stdlib.h>

static inline uint32_t hash_of(const uint8_t *key, uint32_t key_size, uint32_t bits) {
    uint64_t hash = little_word(key);
    if (key_size > 4) {
        hash = (hash | (uint64_t)little_word(key + 4) << 32) * 0xD6E8FEB86659FD93ull;
        hash = (hash ^ hash >> 32) + (little_word(key + 8) | (uint64_t)little_word(key + 12) << 32);
    }
    return (uint32_t)(hash * 0x9E3779B97F4A7C15ull >> (64 - bits));
}

/* Counts each group's entries, or with `addresses`, files them. */
static void visit(byte_index *index, const pair *files, stretch part, uint32_t *addresses) {
    uint64_t limit =
        (uint64_t)files->base_size + (part.start < files->base_size ? 0 : files->result_size);
    uint32_t key_size = index->key_size, bits = index->hash_bits, *group_end = index->group_end;
    const pair sides = *files;
    uint64_t at;
    for (at = part.start; at < part.end && at + key_size <= limit; at += part.stride) {
        uint32_t slot = group_end[hash_of(bytes_at(&sides, (uint32_t)at), key_size, bits)]++;
        if (addresses) {
            addresses[slot] = (uint32_t)at;
        }
    }
}

int index_build(byte_index *index, const pair *files, uint32_t key_size, const stretch *stretches,
                size_t count) {
    size_t entries = 1, i, groups;
    uint32_t total = 0;
    for (i = 0; i < count; i++) {
        entries += (stretches[i].end - stretches[i].start) / stretches[i].stride + 1;
    }
    index->key_size = key_size;
    for (index->hash_bits = 8; entries >> index->hash_bits > 1;) {
        index->hash_bits++;
    }
    groups = (size_t)1 << index->hash_bits;
    index->group_end = calloc(groups, sizeof(uint32_t));
    index->addresses = malloc(entries * sizeof(uint32_t));
    if (!index->group_end || !index->addresses) {
        return -1;
    }
    for (i = 0; i < count; i++) {
        visit(index, files, stretches[i], NULL);
    }
    for (i = 0; i < groups; i++) {
        uint32_t size = index->group_end[i];
        index->group_end[i] = total;
        total += size;
    }
    for (i = 0; i < count; i++) {
        visit(index, files, stretches[i], index->addresses);
    }
    return 0;
}

void index_free(byte_index *index) {
    free(index->group_end);
    free(index->addresses);
}

address_list index_find(const byte_index *index, const uint8_t *key) {
    uint32_t hash = hash_of(key, index->key_size, index->hash_bits);
    address_list list;
    list.first = index->addresses + (hash ? index->group_end[hash - 1] : 0);
    list.end = index->addresses + index->group_end[hash];
    return list;
}

const uint32_t *index_seek(address_list list, uint32_t address) {
    while (list.first < list.end) {
        const uint32_t *middle = list.first + (list.end - list.first) / 2;
        if (*middle < address) {
            list.first = middle + 1;
        } else {
            list.end = middle;
        }
    }
    return list.first;
}
