/* The receiver: takes an update's bytes from any transport and installs the model that they carry,
 * so that a power cut at any moment leaves the old model or the new one.
 *
 * It has no heap and no globals, and touches flash only inside the calls below. Make them from one
 * thread, between inferences. docs/receiver.md is the manual.
 */
#ifndef BLOB_RECEIVER_H
#define BLOB_RECEIVER_H

#include "blob_receiver_types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Checks the layout, reads each partition's state, drops a model that was left on trial, and
 * checks the release and hash of the one that will run. `config` must outlive the receiver.
 * It returns only when all is hashed, so feed any watchdog from the `read` callback.
 * Only a bad configuration or a failing hash callback gives an error; make no call after one. */
blob_status blob_init(blob_receiver *receiver, const blob_config *config);

/* ---- Running a model. `partition` is an index into config->partitions. ---- */

/* Gives the model to run, or BLOB_E_NO_MODEL. No update overwrites it until blob_let_go. */
blob_status blob_hold(blob_receiver *receiver, uint32_t partition, blob_model *model);

/* For flash that is not mapped: copies a held model to `ram`, which is 16-byte aligned and has
 * `size` bytes, checks the hash of that copy, and points model->data at it. Gives BLOB_BUSY, having
 * done nothing, while an update is using the hash: try again after more steps. */
blob_status blob_copy_model(blob_receiver *receiver, blob_model *model, void *ram, uint32_t size);

/* Ends one blob_hold and zeroes `model`. Does nothing to a zeroed one. */
void blob_let_go(blob_receiver *receiver, blob_model *model);

/* Puts the pending model on trial: blob_hold now gives it. With one slot, let go of the old model
 * first; the result is then BLOB_BUSY, and the trial starts once blob_step has finished. */
blob_status blob_activate(blob_receiver *receiver, uint32_t partition);

/* Keeps the model on trial for good, and raises the sequence floor. */
blob_status blob_confirm(blob_receiver *receiver, uint32_t partition);

/* Drops the model on trial. The host is told `reason`, such as BLOB_E_SELF_TEST or
 * BLOB_E_REJECTED, and `detail`, which is the application's own. */
blob_status blob_revert(blob_receiver *receiver, uint32_t partition, blob_status reason,
                        uint32_t detail);

/* What a partition holds and can take. Touches no flash. */
blob_status blob_describe(const blob_receiver *receiver, uint32_t partition, blob_report *report);

/* Copies bytes of the running model for a host. Needs BLOB_ALLOW_READ. */
blob_status blob_read(blob_receiver *receiver, uint32_t partition, uint32_t offset, uint8_t *to,
                      uint32_t size);

/* ---- Taking an update. Its release names the partition. ---- */

/* Expects an update's first byte next, dropping any transfer in progress. Touches no flash.
 * Fails only with BLOB_E_APPLYING, while a one-slot update is being finished. */
blob_status blob_begin(blob_receiver *receiver);

/* Does one bounded piece of work, and moves `input` (which may be NULL) past what it took. A step
 * checks a signature, hashes 4 KiB, decrypts 1 KiB, or writes half the buffer. It erases at most
 * one sector for that, and may also save the state, which can erase one bank.
 *   BLOB_BUSY        call again, with what is left of the input, even if that is nothing
 *   BLOB_NEED_INPUT  bring the bytes from blob_offset() on
 *   BLOB_OK          nothing to do: the last update, if any, is pending or carried out
 *   an error         the last update failed; repeated until blob_begin
 * Bytes before blob_offset() are skipped. Input that starts after it is left alone. */
blob_status blob_step(blob_receiver *receiver, blob_input *input);

/* The offset in the update of the next byte wanted. When the update's first bytes show that it
 * was interrupted earlier, this jumps forward, and a transport that can seek should follow. */
uint32_t blob_offset(const blob_receiver *receiver);

/* Sectors erased since blob_begin, for every purpose. */
uint32_t blob_erases(const blob_receiver *receiver);

/* ---- Weights trained on the device ---- */

/* Replaces the local area's content with the pieces, joined, and tags it with the running model's
 * hash. After a power cut the area holds the old content or the new. The most that fits is half
 * the area, less 64 bytes. */
blob_status blob_local_save(blob_receiver *receiver, uint32_t partition, const blob_piece *pieces,
                            uint32_t count, uint32_t steps, uint32_t samples);

/* Checks the content's CRC and describes it, or gives BLOB_E_NO_LOCAL. */
blob_status blob_local_open(blob_receiver *receiver, uint32_t partition, blob_local *local);

/* Copies content that blob_local_open described. A link first checks BLOB_ALLOW_PULL. */
blob_status blob_local_read(blob_receiver *receiver, uint32_t partition, uint32_t offset,
                            uint8_t *to, uint32_t size);

#ifdef __cplusplus
}
#endif

#endif
