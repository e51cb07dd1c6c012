/* Compares what a release needs with what the firmware has. */
#include <stddef.h>

#include "release_layout.h"

#define BIT(need) (1u << (need))
/* Firmware that is silent on these accepts any value. */
#define OPEN (BIT(NEED_FORMAT) | BIT(NEED_IO) | BIT(NEED_OPERATORS))
/* Firmware that states these refuses a release that is silent on them. */
#define PINNED (BIT(NEED_INTERFACE) | BIT(NEED_IO) | BIT(NEED_GRAPH))

static int same_hash(const char *hex, const uint8_t *bytes) {
    uint32_t i;
    for (i = 0; i < 2 * NEED_HASH_SIZE; i++) {
        uint32_t nibble = (uint32_t)(i % 2 ? bytes[i / 2] : bytes[i / 2] >> 4) & 15u;
        uint32_t digit = (uint8_t)hex[i];
        if (nibble < 10 ? digit != '0' + nibble : (digit | 0x20) != 'a' - 10 + nibble) return 0;
    }
    return 1;
}

static int in_name(char c) { return (uint8_t)c > ' ' && c != ','; }

/* An operator's id is the FNV-1a of its name, folded to 16 bits. */
static int has_operator(const char *names, uint32_t id) {
    while (*names) {
        uint32_t fnv = 2166136261u;
        if (!in_name(*names)) {
            names++;
            continue;
        }
        while (in_name(*names)) fnv = (fnv ^ (uint8_t)*names++) * 16777619u;
        if (((fnv ^ fnv >> 16) & 0xffffu) == id) return 1;
    }
    return 0;
}

/* `value` is NULL where the release is silent, and `have` where the firmware is. */
static int is_met(uint32_t need, const char *have, const uint8_t *value, uint32_t size) {
    if (!have || !*have) return !value || (OPEN & BIT(need));
    if (have[0] == '*' && !have[1]) return 1;
    if (!value) return !(PINNED & BIT(need));
    if (need < NEED_IO) return blob_release_same_text(have, value, size);
    if (need < NEED_OPERATORS) return same_hash(have, value);
    for (; size; size -= 2, value += 2) {
        if (!has_operator(have, release_u16(value))) return 0;
    }
    return 1;
}

static const char *stated(uint32_t need, const blob_runtime *runtime, const blob_expects *expects) {
    switch (need) {
    case NEED_FORMAT: return runtime->format;
    case NEED_ACCELERATOR: return runtime->accelerator;
    case NEED_INTERFACE: return expects->interface_id;
    case NEED_IO: return expects->io;
    case NEED_GRAPH: return expects->graph;
    case NEED_QUANTIZATION: return expects->quantization;
    default: return runtime->operators;
    }
}

static int understands_all(const uint8_t *at, const uint8_t *end) {
    for (; at < end; at += 2 + at[1]) {
        if (*at > (NEED_MUST_UNDERSTAND | NEED_ARENA)) return 0;
    }
    return 1;
}

blob_release_status blob_release_check_needs(const blob_release *release,
                                             const blob_runtime *runtime,
                                             const blob_expects *expects) {
    const uint8_t *at = release->bytes + release_needs_start(release);
    const uint8_t *end = release->bytes + release_needs_end(release);
    uint32_t need, arena = expects->arena ? expects->arena : runtime->arena;
    if (!understands_all(at, end)) return BLOB_RELEASE_E_UNKNOWN_NEED;
    if (release->action != BLOB_ACTION_INSTALL) return BLOB_RELEASE_OK;
    for (need = NEED_FORMAT; need <= NEED_ARENA; need++) {
        const uint8_t *value = NULL;
        uint32_t size = 0;
        if (at < end && (*at & ~NEED_MUST_UNDERSTAND) == need) {
            size = at[1];
            value = at + 2;
            at = value + size;
        }
        if (need == NEED_ARENA ? value && arena && release_u32(value) > arena
                               : !is_met(need, stated(need, runtime, expects), value, size)) {
            return (blob_release_status)(BLOB_RELEASE_E_UNKNOWN_NEED + need);
        }
    }
    return BLOB_RELEASE_OK;
}
