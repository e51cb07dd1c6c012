/* Compares what a release needs with what the firmware has. */
#include <stddef.h>

#include "release_layout.h"

#define FNV_START 2166136261u
#define FNV_PRIME 16777619u

#define BIT(need) (1u << (need))
/* Firmware that is silent on these accepts any value. */
#define OPEN (BIT(NEED_FORMAT) | BIT(NEED_IO) | BIT(NEED_OPERATORS))
/* Firmware that states these refuses a release that is silent on them. */
#define PINNED (BIT(NEED_INTERFACE) | BIT(NEED_IO) | BIT(NEED_GRAPH))

static int same_hash(const char *hex, const uint8_t *bytes) {
    uint32_t i;
    for (i = 0; i < 2 * NEED_HASH_SIZE; i++) {
        uint32_t nibble = (i & 1 ? bytes[i / 2] : bytes[i / 2] >> 4) & 15u;
        uint32_t digit = (uint8_t)hex[i];
        if (nibble > 9) digit = (digit | 0x20) - ('a' - '0' - 10); /* in either case */
        if (digit != '0' + nibble) return 0;
    }
    return 1;
}

/* An operator's id is the FNV-1a of its name, folded to 16 bits. */
static int has_operator(const char *names, uint32_t id) {
    do {
        const char *name = names;
        uint32_t fnv = FNV_START;
        while ((uint8_t)*names > ' ' && *names != ',') fnv = (fnv ^ (uint8_t)*names++) * FNV_PRIME;
        if (names != name && (uint16_t)(fnv ^ fnv >> 16) == id) return 1;
    } while (*names++);
    return 0;
}

/* `value` is NULL where the release is silent, and `have` where the firmware is. */
static int is_met(uint32_t need, const char *have, const uint8_t *value) {
    uint32_t size;
    if (!have || !*have) return !value || (OPEN >> need & 1u);
    if (have[0] == '*' && !have[1]) return 1;
    if (!value) return ~PINNED >> need & 1u;
    size = value[-1];
    if (need < NEED_IO) return blob_release_same_text(have, value, size);
    if (need < NEED_OPERATORS) return same_hash(have, value);
    for (; size; size -= 2, value += 2) {
        if (!has_operator(have, release_u16(value))) return 0;
    }
    return 1;
}

blob_release_status blob_release_check_needs(const blob_release *release,
                                             const blob_runtime *runtime,
                                             const blob_expects *expects) {
    const uint8_t *at = release->bytes + release_needs_start(release);
    const uint8_t *end = release->bytes + release_needs_end(release);
    const uint8_t *values[NEED_ARENA + 1] = {NULL};
    const char *have[NEED_ARENA];
    uint32_t need, arena = expects->arena ? expects->arena : runtime->arena;
    for (; at < end; at += 2 + at[1]) {
        need = *at & ~NEED_MUST_UNDERSTAND;
        if (need <= NEED_ARENA) {
            values[need] = at + 2;
        } else if (need != *at) {
            return BLOB_RELEASE_E_UNKNOWN_NEED;
        }
    }
    if (release->action != BLOB_ACTION_INSTALL) return BLOB_RELEASE_OK;
    have[NEED_FORMAT] = runtime->format;
    have[NEED_ACCELERATOR] = runtime->accelerator;
    have[NEED_INTERFACE] = expects->interface_id;
    have[NEED_IO] = expects->io;
    have[NEED_GRAPH] = expects->graph;
    have[NEED_QUANTIZATION] = expects->quantization;
    have[NEED_OPERATORS] = runtime->operators;
    for (need = NEED_FORMAT; need < NEED_ARENA; need++) {
        if (!is_met(need, have[need], values[need])) {
            return (blob_release_status)(BLOB_RELEASE_E_UNKNOWN_NEED + need);
        }
    }
    at = values[NEED_ARENA];
    return at && arena && release_u32(at) > arena ? BLOB_RELEASE_E_ARENA : BLOB_RELEASE_OK;
}
