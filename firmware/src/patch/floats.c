/* Binary floating point in integers, for any widths of exponent and fraction up to float32's.
 *
 * Results round once, to nearest-even. Infinities and NaNs are read as very large numbers: only
 * predictions pass through the arithmetic, so they still arrive exactly.
 */
#include "patch_state.h"

static uint32_t sign_bit(const bp_tensor *tensor) {
    return 1ul << (tensor->exponent_bits + tensor->fraction_bits);
}

/* Add this to an exponent field for the exponent of the value's last place. */
static int32_t last_place(const bp_tensor *tensor) {
    return 1 - (1 << (tensor->exponent_bits - 1)) - tensor->fraction_bits;
}

/* The magnitude as mantissa * 2^(exponent + last_place), with an exponent of at least 1. */
static bp_factor unpack(const bp_tensor *tensor, uint32_t value) {
    uint32_t magnitude = value & (sign_bit(tensor) - 1);
    uint32_t field = magnitude >> tensor->fraction_bits;
    bp_factor parts;
    field += !field;
    parts.mantissa = (int32_t)(magnitude - ((field - 1) << tensor->fraction_bits));
    parts.exponent = (int32_t)field;
    return parts;
}

/* Shifts right, and keeps in the last bit whether anything fell off. */
static uint32_t shift_sticky(uint32_t value, uint32_t count) {
    return count > 31 ? value != 0 : value >> count | ((value & ((1ul << count) - 1)) != 0);
}

/* The float nearest to wide * 2^(exponent + last_place). */
static uint32_t pack(const bp_tensor *tensor, uint32_t sign, uint64_t wide, int32_t exponent) {
    uint32_t extra = bp_bit_length((uint32_t)(wide >> 32)), mantissa = (uint32_t)wide;
    int32_t highest = (1 << tensor->exponent_bits) - 1, drop;
    if (extra) {
        mantissa = (uint32_t)(wide >> 32) << (32 - extra) | shift_sticky(mantissa, extra);
        exponent += (int32_t)extra;
    }
    if (!mantissa) {
        return sign;
    }
    drop = (int32_t)bp_bit_length(mantissa) - 1 - tensor->fraction_bits;
    if (exponent + drop < 1) {
        drop = 1 - exponent;
    }
    exponent += drop;
    if (exponent >= highest) {
        return sign | (uint32_t)highest << tensor->fraction_bits;
    }
    mantissa = drop > 2 ? shift_sticky(mantissa, (uint32_t)drop - 2) : mantissa << (2 - drop);
    mantissa = (mantissa + 1 + (mantissa >> 2 & 1)) >> 2;
    return sign | (mantissa + ((uint32_t)(exponent - 1) << tensor->fraction_bits));
}

bp_factor bp_divide(uint32_t dividend, uint32_t divisor) {
    uint32_t rest = (dividend & 0x7FFFFF) | 0x800000, by = (divisor & 0x7FFFFF) | 0x800000;
    uint32_t quotient = 0, round;
    bp_factor factor;
    for (round = 0; round < 5; round++) {
        rest <<= 6;
        quotient = (quotient << 6) + rest / by;
        rest %= by;
    }
    factor.mantissa = (dividend ^ divisor) >> 31 ? -(int32_t)quotient : (int32_t)quotient;
    factor.exponent = (int32_t)(dividend >> 23 & 255) - (int32_t)(divisor >> 23 & 255) - 30;
    return factor;
}

uint32_t bp_float_times(const bp_tensor *tensor, uint32_t value, bp_factor factor) {
    bp_factor parts = unpack(tensor, value);
    if (factor.mantissa < 0) {
        factor.mantissa = -factor.mantissa;
        value = ~value;
    }
    return pack(tensor, value & sign_bit(tensor),
                (uint64_t)(uint32_t)parts.mantissa * (uint32_t)factor.mantissa,
                parts.exponent + factor.exponent);
}

uint32_t bp_float_plus(const bp_tensor *tensor, uint32_t value, uint32_t count, int32_t exponent) {
    bp_factor parts = unpack(tensor, value);
    uint32_t sign = value & sign_bit(tensor), other_sign = count >> 31 ? sign_bit(tensor) : 0;
    uint32_t high = (uint32_t)parts.mantissa, low = count >> 31 ? 0 - count : count, gap, lift;
    uint32_t opposed = sign ^ other_sign;
    uint64_t sum;
    if (!count) {
        return value;
    }
    exponent -= last_place(tensor);
    gap = (uint32_t)(parts.exponent - exponent);
    if (exponent > parts.exponent) {
        gap = 0 - gap;
        high = low;
        low = (uint32_t)parts.mantissa;
        sign = other_sign;
    } else {
        exponent = parts.exponent;
    }
    lift = gap < 31 ? gap : 31;
    low = shift_sticky(low, gap - lift);
    sum = (uint64_t)high * (uint32_t)(1ul << lift);
    if (!opposed) {
        sum += low;
    } else if (sum < low) {
        sum = low - sum;
        sign ^= opposed;
    } else if ((sum -= low) == 0) {
        sign = 0;
    }
    return pack(tensor, sign, sum, exponent - (int32_t)lift);
}

/* In 256ths of the tensor's unit, rounded towards zero, modulo 2^32. */
uint32_t bp_float_fixed(const bp_tensor *tensor, uint32_t value) {
    bp_factor parts = unpack(tensor, value);
    int32_t up = parts.exponent + last_place(tensor) + 8 - (int32_t)tensor->field[BP_EXPONENT];
    uint32_t fixed = (uint32_t)parts.mantissa;
    if (up > 31 || up < -31) {
        return 0;
    }
    fixed = up < 0 ? fixed >> -up : fixed << up;
    return value & sign_bit(tensor) ? 0 - fixed : fixed;
}

/* Numbers the floats in order, but merges those below exponent `floor` into bins of equal width. */
static uint32_t bin_of(const bp_tensor *tensor, uint32_t value, int32_t floor) {
    bp_factor parts = unpack(tensor, value);
    int32_t below = floor - parts.exponent;
    uint32_t bin = (uint32_t)parts.mantissa;
    if (below <= 0) {
        bin += (uint32_t)-below << tensor->fraction_bits;
    } else {
        bin = below > 31 ? 0 : bin >> below;
    }
    return value & sign_bit(tensor) ? ~bin : bin;
}

/* Codes the bin under the residuals' distribution, then the place in the bin as raw bits. */
uint32_t bp_float_near(bp_run *run, uint32_t guess, int32_t level, uint32_t known) {
    const bp_tensor *tensor = &run->state->tensor;
    uint32_t shape = tensor->field[BP_SHAPE], bin, sign = 0;
    int32_t unit = (int32_t)tensor->field[BP_EXPONENT] - last_place(tensor);
    int32_t floor = unit + (level >> 16) - 2, place = unpack(tensor, guess).exponent, missing;
    if (floor < 1 || floor >= 1 << tensor->exponent_bits || shape >= BP_SHAPES) {
        floor = 1;
    }
    level += (unit - (place > floor ? place : floor)) * BP_ONE;
    bin = bin_of(tensor, guess, floor);
    bin += bp_residual(run, shape, level, 0, KNOWN(bin_of(tensor, known, floor) - bin));
    if (bin >> 31) {
        sign = sign_bit(tensor);
        bin = ~bin;
    }
    if (!bin && floor > 1) {
        uint32_t down =
            bp_number(run->state, BP_N_RESIDUAL, KNOWN(bp_wanted_depth(tensor, known, floor)));
        if (down == 0 || down >= (uint32_t)floor) {
            return sign;
        }
        floor -= (int32_t)down;
        bin = 1;
    }
    missing = tensor->fraction_bits + 1 - (int32_t)bp_bit_length(bin);
    missing = missing < 0 ? 0 : missing < floor ? missing : floor - 1;
    bin = bin << missing | bp_raw(run->state, (uint32_t)missing, known);
    return sign | (bin + ((uint32_t)(floor - missing - 1) << tensor->fraction_bits));
}
