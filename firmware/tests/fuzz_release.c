/* Any bytes as a release, in memory of exactly their size, and then before a device with a key.
 * Only `signed.release`, unchanged, may pass the signature check. */
#include <string.h>

#include "fuzz_rigs.h"

static int is_original(const blob_release *release, const rig_bytes *original) {
    return release->size == original->size &&
           memcmp(release->bytes, original->bytes, original->size - BLOB_SIGNATURE_SIZE) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const blob_runtime runtime = {"fuzz", "tflite", "ADD,CONV_2D", "ethos-u55-128", 9000};
    static const blob_expects expects = {"kws", "0123456789abcdef", NULL, BLOB_ANY, 0};
    static rig_bytes key, original;
    static rig *device;
    blob_release release;
    if (!device) {
        key = fuzz_file("key.point");
        original = fuzz_file("signed.release");
        device = rig_open("mx25r6435f", 2, 20000, 1);
        device->config.allow = 0;
        device->config.keys[1] = key.bytes;
        fuzz_require(rig_boot(device) == BLOB_OK, "set-up");
    }
    if (blob_release_parse(&release, data, (uint32_t)size) == BLOB_RELEASE_OK) {
        (void)blob_release_is_for(&release, "rig", "model");
        (void)blob_release_check_needs(&release, &runtime, &expects);
        if (is_original(&release, &original)) return 0;
    }
    fuzz_require(rig_send(device, data, (uint32_t)size) != BLOB_OK, "a forgery is refused");
    fuzz_require(device->receiver->job.partition == NULL, "a forgery fails its signature check");
    fuzz_require(!device->chip.programs && !device->chip.erases, "a forgery writes nothing");
    return 0;
}
