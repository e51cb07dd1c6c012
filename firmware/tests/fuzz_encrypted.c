/* Any bytes as an update to a device that holds an encryption key. The first byte picks the device
 * and the size of the transport's pieces, and the second the cipher:
 *   even  AES-GCM, which no mutation gets past. Only a piece that passed may lead to a write.
 *   odd   one that passes every piece as it is, so that any plain bytes reach the code behind it.
 */
#include "blob_bearssl.h"
#include "fuzz_rigs.h"

static uint32_t pieces_passed;
static int is_transparent;

static int decrypt(void *user, const uint8_t key[BLOB_SECRET_SIZE],
                   const uint8_t nonce[BLOB_NONCE_SIZE], const uint8_t *associated,
                   uint32_t associated_size, uint8_t *bytes, uint32_t size) {
    fuzz_require(size && size <= BLOB_PIECE_SIZE, "a piece fits its buffer");
    if (!is_transparent &&
        blob_bearssl_decrypt(user, key, nonce, associated, associated_size, bytes, size)) {
        return 1;
    }
    pieces_passed++;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint8_t key[BLOB_SECRET_SIZE] = {0};
    static blob_decryption decryption;
    rig *device;
    blob_report report;
    blob_status status;
    if (size < 2) return 0;
    device = fuzz_rig(data[0]);
    device->piece = 1 + data[0] / FUZZ_RIGS * 33u;
    is_transparent = data[1] & 1;
    blob_decryption_init(&decryption, device->config.crypto, decrypt, key);
    device->config.decryption = &decryption;
    pieces_passed = device->chip.programs = device->chip.erases = 0;
    status = rig_send(device, data + 2, (uint32_t)size - 2);
    fuzz_check(device);
    blob_describe(device->receiver, 0, &report);
    if (status != BLOB_OK || report.pending) { /* otherwise the release had no patch */
        fuzz_require(pieces_passed || !(device->chip.programs + device->chip.erases),
                     "nothing is written before a piece is authenticated");
        fuzz_require(report.active && (status == BLOB_OK || !report.pending), "the model stays");
    }
    if (report.pending) {
        status = blob_activate(device->receiver, 0);
        if (status == BLOB_BUSY) status = rig_finish(device);
        fuzz_require(status == BLOB_OK, "what is pending can be activated");
        fuzz_check(device);
    }
    return 0;
}
