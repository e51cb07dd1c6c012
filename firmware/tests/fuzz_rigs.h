/* What the update and state fuzzers share: devices that run a first model, and the checks. */
#ifndef FUZZ_RIGS_H
#define FUZZ_RIGS_H

#include <stddef.h>

#include "rig.h"

#define FUZZ_RIGS 4

/* Reads a file from the folder that BLOB_FUZZ_FILES names. It is never freed. */
rig_bytes fuzz_file(const char *name);

/* One of the devices, freshly booted with `first.update` confirmed. Odd ones have one slot. */
rig *fuzz_rig(uint32_t number);

/* Aborts unless the flash was used by its rules and the model, if any, has the hash it claims. */
void fuzz_check(rig *device);

void fuzz_require(int holds, const char *promise);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
