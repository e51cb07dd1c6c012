/* The application: runs the float models of examples/ straight from their weights in flash. */
#ifndef DIGITS_H
#define DIGITS_H

#include <stdint.h>

/* 64 floats in and 10 out, as `blobtool sign` and `blobtool verify` show it. */
#define DIGITS_IO "5f37eb9075b994b7"

/* Classifies one example, and prints the answer on the UART. */
void digits_classify(const uint8_t *blob, uint32_t size);

/* Whether the model runs and, if it was packed with --probe, gives the expected output. */
int digits_self_test(const uint8_t *blob, uint32_t size);

#endif
