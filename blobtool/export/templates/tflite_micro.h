/* What firmware needs to run this model and its successors in TensorFlow Lite Micro.
 * Written by `blobtool export --format tflite-micro`. It holds no weights.
 */
#ifndef ${P}_TFLITE_MICRO_H
#define ${P}_TFLITE_MICRO_H

#include "blob_receiver.h"

/* A later model must fit in this. Define it yourself to use another size. */
#ifndef ${P}_ARENA_SIZE
#define ${P}_ARENA_SIZE ${arena}
#endif

#define ${P}_OPERATORS "${operators}"

/* For blob_config.runtime and blob_partition.expects. With them, a model that does not suit this
 * firmware is refused before any flash is erased. */
#define ${P}_RUNTIME {"tflite-micro", "tflite", ${P}_OPERATORS, ${accelerator}, ${P}_ARENA_SIZE}
#define ${P}_EXPECTS {${interface}, "${io}", 0, 0, 0}

/* The same, for blob_ota_start. */
static const blob_runtime ${p}_runtime = ${P}_RUNTIME;
static const blob_expects ${p}_expects = ${P}_EXPECTS;

#ifdef __cplusplus

#include "blob_tflite_micro.h"

struct ${p}_resolver : tflite::MicroMutableOpResolver<${count}> {
    ${p}_resolver() {
${calls}
    }
};

struct ${p}_memory {
    ${p}_resolver resolver;
    alignas(16) uint8_t arena[${P}_ARENA_SIZE];
};

/* It holds the arena, so make it static. blob_tflite_micro.h lists its methods. */
class ${p}_model : private ${p}_memory, public blob::TfliteModel {
public:
    explicit ${p}_model(uint32_t partition = 0)
        : blob::TfliteModel(resolver, arena, sizeof arena, partition) {}
};

#endif

#endif
