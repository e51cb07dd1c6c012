/* Training on the device with onert-micro, which writes to the weights. The blob stays in flash,
 * and only its trainable tensors are copied to RAM, as a .wof file that overrides the model's own.
 * docs/runtimes.md has the whole recipe.
 */
#ifndef BLOB_ONERT_MICRO_H
#define BLOB_ONERT_MICRO_H

#include <string.h>

#include "blob_receiver.h"
#include "blob_view.h"

/* Fills `ram`, which is 16-byte aligned, for OMConfig::wof_ptr: with the weights that were last
 * saved for this model, or else with the model's own. `tensor_count` is that of its subgraph.
 * Returns the bytes to give to blob_local_save, or 0 if no tensor is trainable or `ram` is short.
 */
static inline uint32_t blob_load_trainable(blob_receiver *receiver, const blob_model *model,
                                           uint32_t tensor_count, uint8_t *ram, uint32_t ram_size) {
    const uint32_t header[] = {0x000101adu /* a .wof of version 1 */, tensor_count};
    uint32_t size, number, found = 0;
    blob_tensor tensor;
    blob_local local;
    blob_view view;
    if (ram_size < sizeof header || tensor_count > (ram_size - sizeof header) / 4) return 0;
    memset(ram, 0, ram_size);
    memcpy(ram, header, sizeof header);
    size = (uint32_t)sizeof header + 4 * tensor_count;
    (void)blob_view_open(&view, model->data, model->size);
    for (number = 0; blob_view_tensor(&view, number, &tensor) == BLOB_VIEW_OK; number++) {
        if (!tensor.trainable) continue;
        size = (size + 15) & ~15u;
        if (tensor.subgraph || tensor.index >= tensor_count || size > ram_size ||
            tensor.size > ram_size - size) {
            return 0;
        }
        memcpy(ram + sizeof header + 4 * tensor.index, &size, sizeof size);
        memcpy(ram + size, tensor.data, tensor.size);
        size += tensor.size;
        found = 1;
    }
    if (!found) return 0;
    if (blob_local_open(receiver, model->partition, &local) == BLOB_OK && local.size == size &&
        !memcmp(local.base, model->hash, BLOB_HASH_SIZE) &&
        blob_local_read(receiver, model->partition, 0, ram, size) != BLOB_OK) {
        return 0;
    }
    return size;
}

#endif
