/* Any bytes as an update. The first byte picks the device and the size of the transport's pieces.
 * Signatures are off, so that every field of a release reaches the code behind it. */
#include "fuzz_rigs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rig *device;
    blob_report report;
    blob_status status;
    if (!size) return 0;
    device = fuzz_rig(data[0]);
    device->piece = 1 + data[0] / FUZZ_RIGS * 9u;
    status = rig_send(device, data + 1, (uint32_t)size - 1);
    fuzz_check(device);
    blob_describe(device->receiver, 0, &report);
    fuzz_require(status == BLOB_OK || (report.active && !report.pending),
                 "a failed update leaves the model");
    if (report.pending) {
        status = blob_activate(device->receiver, 0);
        if (status == BLOB_BUSY) status = rig_finish(device);
        fuzz_require(status == BLOB_OK, "what is pending can be activated");
        fuzz_check(device);
    }
    return 0;
}
