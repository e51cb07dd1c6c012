/* Any stored state. The input's first bytes pick a device and a moment in `second.update` at which
 * the power fails. The rest are edits of four bytes each: a place, an offset and a value. The
 * newest record's CRC is put right, so that forged fields reach the code behind it. */
#include <string.h>

#include "fuzz_rigs.h"
#include "receiver/receiver_internal.h"

static void edit(rig *device, uint8_t *record, const uint8_t *how) {
    const blob_partition *layout = device->partitions;
    const blob_area *areas[] = {&layout->state,   &layout->slots[0], &layout->slots[1],
                                &layout->staging, &layout->scratch,  &layout->local};
    const blob_area *area = areas[how[0] / 4 % 6];
    uint32_t offset = how[1] | (uint32_t)how[2] << 8;
    if (how[0] % 4 < 2) {
        record[offset % RECORD_SIZE] = how[3];
    } else if (area->size && how[0] % 4 == 2) {
        device->chip.cells[area->offset + offset % area->size] = how[3];
    } else if (area->size) {
        device->chip.bad_offset = area->offset + offset % area->size;
        device->chip.bad_size = how[3];
    }
}

static void forge(rig *device, const uint8_t *edits, size_t size) {
    uint32_t at = device->partitions->state.offset + device->config.memory->at, crc;
    uint8_t *record = device->chip.cells + at;
    for (; size >= 4; size -= 4, edits += 4) edit(device, record, edits);
    crc = blob_crc32(0, record, offsetof(blob_record, crc));
    memcpy(record + offsetof(blob_record, crc), &crc, sizeof crc);
}

static void save(rig *device) {
    blob_piece piece = {"weights", 7};
    (void)blob_local_save(device->receiver, 0, &piece, 1, 1, 1);
}

/* Whatever boot made of it, the application goes about its business. */
static void carry_on(rig *device, const rig_bytes *update) {
    blob_local local;
    uint8_t byte;
    (void)rig_finish(device);
    fuzz_check(device);
    if (blob_local_open(device->receiver, 0, &local) == BLOB_OK && local.size) {
        (void)blob_local_read(device->receiver, 0, local.size - 1, &byte, 1);
    }
    if (blob_activate(device->receiver, 0) == BLOB_BUSY) (void)rig_finish(device);
    fuzz_check(device);
    (void)blob_confirm(device->receiver, 0);
    (void)rig_install(device, update->bytes, update->size);
    save(device);
    fuzz_check(device);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static rig_bytes second, rescue;
    rig *device;
    blob_status status;
    if (size < 3) return 0;
    if (!second.size) {
        second = fuzz_file("second.update");
        rescue = fuzz_file("rescue.update");
    }
    device = fuzz_rig(data[0]);
    save(device);
    device->chip.cut_in = 1 + (data[1] | (data[2] & 3u) << 8);
    (void)rig_install(device, second.bytes, second.size);
    forge(device, data + 3, size - 3);
    device->chip.cut_in = 0;
    fuzz_require(rig_boot(device) == BLOB_OK, "the receiver starts");
    carry_on(device, &second);
    device->chip.bad_size = 0;
    (void)blob_confirm(device->receiver, 0);
    status = rig_send(device, rescue.bytes, rescue.size);
    fuzz_require(status == BLOB_OK || status == BLOB_E_STATE_NEWER, "the device takes an update");
    fuzz_check(device);
    return 0;
}
