/* What symbols would cost under the model as it stands, in 64ths of a bit. */
#ifndef PRICES_H
#define PRICES_H

#include "encoder.h"

#define BIT_PRICE 64

void prices_init(void);
uint32_t price_of_op(const bp_state *state, uint32_t previous, uint32_t op);
uint32_t price_of_literal(const bp_state *state, const uint8_t *result, uint32_t position);

/* `recent` stands in for the model's own, which a parse is ahead of. */
uint32_t price_of_number(const bp_state *state, uint32_t kind, const uint32_t *recent,
                         uint32_t value);

#endif
