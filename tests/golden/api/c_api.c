/* The released C API. This file only has to compile. Add to it, and never change what is there. */
#include <stddef.h>

#include "blob_link.h"
#include "blob_receiver.h"
#include "blob_view.h"

uint32_t (*const has_sector_size)(const blob_flash *, uint32_t) = blob_sector_size;
blob_status (*const has_init)(blob_receiver *, const blob_config *) = blob_init;
blob_status (*const has_hold)(blob_receiver *, uint32_t, blob_model *) = blob_hold;
void (*const has_let_go)(blob_receiver *, blob_model *) = blob_let_go;
blob_status (*const has_activate)(blob_receiver *, uint32_t) = blob_activate;
blob_status (*const has_confirm)(blob_receiver *, uint32_t) = blob_confirm;
blob_status (*const has_revert)(blob_receiver *, uint32_t, blob_status, uint32_t) = blob_revert;
blob_status (*const has_describe)(const blob_receiver *, uint32_t, blob_report *) = blob_describe;
blob_status (*const has_read)(blob_receiver *, uint32_t, uint32_t, uint8_t *, uint32_t) = blob_read;
blob_status (*const has_begin)(blob_receiver *) = blob_begin;
blob_status (*const has_step)(blob_receiver *, blob_input *) = blob_step;
uint32_t (*const has_offset)(const blob_receiver *) = blob_offset;
uint32_t (*const has_erases)(const blob_receiver *) = blob_erases;
blob_status (*const has_local_save)(blob_receiver *, uint32_t, const blob_piece *, uint32_t,
    uint32_t, uint32_t) = blob_local_save;
blob_status (*const has_local_open)(blob_receiver *, uint32_t, blob_local *) = blob_local_open;
blob_status (*const has_local_read)(blob_receiver *, uint32_t, uint32_t, uint8_t *, uint32_t) =
    blob_local_read;
blob_status (*const has_link_init)(blob_link *, const blob_link_config *) = blob_link_init;
uint32_t (*const has_link_receive)(blob_link *, const uint8_t *, uint32_t) = blob_link_receive;
blob_status (*const has_link_step)(blob_link *, uint32_t) = blob_link_step;
blob_view_status (*const has_view_open)(blob_view *, const void *, uint32_t) = blob_view_open;
blob_view_status (*const has_view_tensor)(const blob_view *, uint32_t, blob_tensor *) =
    blob_view_tensor;
blob_view_status (*const has_view_model_tensor)(const blob_view *, uint32_t, uint32_t, blob_tensor
    *) = blob_view_model_tensor;
int32_t (*const has_tensor_dim)(const blob_tensor *, uint32_t) = blob_tensor_dim;
float (*const has_tensor_scale)(const blob_tensor *, uint32_t) = blob_tensor_scale;
int32_t (*const has_tensor_zero_point)(const blob_tensor *, uint32_t) = blob_tensor_zero_point;
const void *(*const has_view_wof)(const blob_view *) = blob_view_wof;
const uint8_t *(*const has_view_graph_hash)(const blob_view *) = blob_view_graph_hash;
blob_view_status (*const has_view_key)(const blob_view *, const char *, blob_value *) =
    blob_view_key;
int64_t (*const has_value_int)(const blob_value *, uint32_t, int64_t) = blob_value_int;
float (*const has_value_float)(const blob_value *, uint32_t, float) = blob_value_float;
const char *(*const has_value_text)(const blob_value *, uint32_t, const char *) = blob_value_text;
blob_view_status (*const has_view_probe_input)(const blob_view *, uint32_t, blob_sample *) =
    blob_view_probe_input;
blob_view_status (*const has_view_probe_output)(const blob_view *, uint32_t, blob_sample *) =
    blob_view_probe_output;
int (*const has_view_probe_matches)(const blob_view *, uint32_t, const void *, uint32_t) =
    blob_view_probe_matches;

#define IS(name, number) typedef char name##_keeps_its_number[name == (number) ? 1 : -1];
IS(BLOB_OK, 0)
IS(BLOB_BUSY, 32)
IS(BLOB_NEED_INPUT, 33)
IS(BLOB_E_CONFIG, 40)
IS(BLOB_E_GEOMETRY, 41)
IS(BLOB_E_BUFFER, 42)
IS(BLOB_E_ALIGNMENT, 43)
IS(BLOB_E_OVERLAP, 44)
IS(BLOB_E_AREA_SIZE, 45)
IS(BLOB_E_RANGE, 46)
IS(BLOB_E_FORBIDDEN, 47)
IS(BLOB_E_NO_MODEL, 48)
IS(BLOB_E_NO_PENDING, 49)
IS(BLOB_E_NO_TRIAL, 50)
IS(BLOB_E_NO_LOCAL, 51)
IS(BLOB_E_IN_TRIAL, 60)
IS(BLOB_E_HELD, 61)
IS(BLOB_E_APPLYING, 62)
IS(BLOB_E_SEQUENCE, 63)
IS(BLOB_E_RETIRED, 64)
IS(BLOB_E_RETIRE, 65)
IS(BLOB_E_TOO_LARGE, 66)
IS(BLOB_E_STAGING, 67)
IS(BLOB_E_PROFILE, 68)
IS(BLOB_E_BASE, 69)
IS(BLOB_E_MISMATCH, 70)
IS(BLOB_E_NOT_PATCH, 71)
IS(BLOB_E_CODEC, 72)
IS(BLOB_E_STATE_NEWER, 73)
IS(BLOB_E_PATCH, 80)
IS(BLOB_E_HASH, 81)
IS(BLOB_E_READ, 82)
IS(BLOB_E_WRITE, 83)
IS(BLOB_E_INTERRUPTED, 84)
IS(BLOB_E_NOT_CONFIRMED, 90)
IS(BLOB_E_SELF_TEST, 91)
IS(BLOB_E_REJECTED, 92)
IS(BLOB_SOURCE_SLOT_0, 0)
IS(BLOB_SOURCE_SLOT_1, 1)
IS(BLOB_SOURCE_BUILTIN, 2)
IS(BLOB_SOURCE_NONE, 3)
IS(BLOB_VIEW_OK, 0)
IS(BLOB_VIEW_E_FOREIGN, -1)
IS(BLOB_VIEW_E_NEWER, -2)
IS(BLOB_VIEW_E_DAMAGED, -3)
IS(BLOB_VIEW_E_ABSENT, -4)
IS(BLOB_FORM_WHOLE, 0)
IS(BLOB_FORM_WEIGHTS_ONLY, 1)
IS(BLOB_FORM_RAW, 2)
IS(BLOB_FLOAT32, 0)
IS(BLOB_FLOAT16, 1)
IS(BLOB_INT32, 2)
IS(BLOB_UINT8, 3)
IS(BLOB_INT64, 4)
IS(BLOB_BOOL, 6)
IS(BLOB_INT16, 7)
IS(BLOB_INT8, 9)
IS(BLOB_UINT32, 15)
IS(BLOB_UINT16, 16)
IS(BLOB_INT4, 17)
IS(BLOB_VALUE_TEXT, 1)
IS(BLOB_VALUE_INT, 2)
IS(BLOB_VALUE_FLOAT, 3)
IS(BLOB_VALUE_BOOL, 4)
IS(BLOB_VALUE_JSON, 5)
IS(BLOB_VALUE_FILE, 6)
IS(BLOB_VIEW_WOF_OFFSET, 80)
IS(BLOB_ALLOW_UNSIGNED, 1)
IS(BLOB_ALLOW_READ, 2)
IS(BLOB_ALLOW_PULL, 4)
IS(BLOB_ALLOW_OVERWRITE, 8)
IS(BLOB_HASH_SIZE, 32)
IS(BLOB_KEY_SIZE, 65)
IS(BLOB_SIGNATURE_SIZE, 64)

/* Firmware may fill a struct in by position, so the order counts. */
#define THEN(type, a, b) typedef char at_##type##_##b[offsetof(type, a) < offsetof(type, b) ? 1 : -1];
THEN(blob_sectors, count, size)
THEN(blob_flash, read, program)
THEN(blob_flash, program, erase)
THEN(blob_flash, erase, user)
THEN(blob_flash, user, address)
THEN(blob_flash, address, size)
THEN(blob_flash, size, write_size)
THEN(blob_flash, write_size, sector_size)
THEN(blob_flash, sector_size, first_sectors)
THEN(blob_flash, first_sectors, mapped)
THEN(blob_area, flash, offset)
THEN(blob_area, offset, size)
THEN(blob_crypto, hash_start, hash_update)
THEN(blob_crypto, hash_update, hash_finish)
THEN(blob_crypto, hash_finish, verify)
THEN(blob_crypto, verify, user)
THEN(blob_runtime, name, format)
THEN(blob_runtime, format, operators)
THEN(blob_runtime, operators, accelerator)
THEN(blob_runtime, accelerator, arena)
THEN(blob_expects, interface_id, io)
THEN(blob_expects, io, graph)
THEN(blob_expects, graph, quantization)
THEN(blob_expects, quantization, arena)
THEN(blob_partition, name, slots)
THEN(blob_partition, slots, state)
THEN(blob_partition, state, staging)
THEN(blob_partition, staging, scratch)
THEN(blob_partition, scratch, local)
THEN(blob_partition, local, builtin)
THEN(blob_partition, builtin, builtin_size)
THEN(blob_partition, builtin_size, expects)
THEN(blob_config, product, partitions)
THEN(blob_config, partitions, memory)
THEN(blob_config, memory, partition_count)
THEN(blob_config, partition_count, crypto)
THEN(blob_config, crypto, keys)
THEN(blob_config, keys, allow)
THEN(blob_config, allow, runtime)
THEN(blob_config, runtime, buffer)
THEN(blob_config, buffer, buffer_size)
THEN(blob_input, bytes, size)
THEN(blob_input, size, offset)
THEN(blob_model, data, size)
THEN(blob_model, size, hash)
THEN(blob_model, hash, partition)
THEN(blob_model, partition, source)
THEN(blob_model, source, trial)
THEN(blob_key_report, id, floor)
THEN(blob_key_report, floor, retired)
THEN(blob_report, active, confirmed)
THEN(blob_report, confirmed, pending)
THEN(blob_report, pending, target)
THEN(blob_report, target, builtin)
THEN(blob_report, builtin, dropped)
THEN(blob_report, dropped, active_size)
THEN(blob_report, active_size, target_size)
THEN(blob_report, target_size, sequence)
THEN(blob_report, sequence, capacity)
THEN(blob_report, capacity, window)
THEN(blob_report, window, staging)
THEN(blob_report, staging, detail)
THEN(blob_report, detail, reason)
THEN(blob_report, reason, keys)
THEN(blob_report, keys, source)
THEN(blob_report, source, target_slot)
THEN(blob_report, target_slot, trial)
THEN(blob_report, trial, updating)
THEN(blob_report, updating, direct)
THEN(blob_piece, bytes, size)
THEN(blob_local, data, size)
THEN(blob_local, size, steps)
THEN(blob_local, steps, samples)
THEN(blob_local, samples, crc)
THEN(blob_local, crc, base)
THEN(blob_local, base, fits)
THEN(blob_metric, name, value)
THEN(blob_link_config, receiver, write)
THEN(blob_link_config, write, user)
THEN(blob_link_config, user, buffer)
THEN(blob_link_config, buffer, buffer_size)
THEN(blob_link_config, buffer_size, halt_ms)
THEN(blob_link_config, halt_ms, lockstep)
THEN(blob_link_config, lockstep, device_id)
THEN(blob_link_config, device_id, metrics)
THEN(blob_link_config, metrics, metric_count)
THEN(blob_view, base, size)
THEN(blob_view, size, payload_size)
THEN(blob_view, payload_size, tensor_count)
THEN(blob_view, tensor_count, form)
THEN(blob_tensor, data, size)
THEN(blob_tensor, size, type)
THEN(blob_tensor, type, subgraph)
THEN(blob_tensor, subgraph, index)
THEN(blob_tensor, index, trainable)
THEN(blob_tensor, trainable, name)
THEN(blob_tensor, name, layout)
THEN(blob_tensor, layout, rank)
THEN(blob_tensor, rank, scale_count)
THEN(blob_tensor, scale_count, zero_point_count)
THEN(blob_tensor, zero_point_count, axis)
THEN(blob_tensor, axis, shape)
THEN(blob_tensor, shape, scales)
THEN(blob_tensor, scales, zero_points)
THEN(blob_value, type, count)
THEN(blob_value, count, data)
THEN(blob_value, data, size)
THEN(blob_sample, data, size)
THEN(blob_sample, size, type)
THEN(blob_sample, type, tolerance)

/* Unmapped flash, encrypted updates, the report and the fleet client. */
#include "blob_decryption.h"
#include "blob_fleet.h"
#include "blob_report.h"

blob_status (*const has_copy_model)(blob_receiver *, blob_model *, void *, uint32_t) =
    blob_copy_model;
blob_status (*const has_decryption_init)(blob_decryption *, const blob_crypto *, blob_decrypt *,
    const uint8_t *) = blob_decryption_init;
void (*const has_write_report)(const blob_receiver *, const blob_report_writer *) =
    blob_write_report;
blob_status (*const has_fleet_init)(blob_fleet *, const blob_fleet_config *) = blob_fleet_init;
blob_status (*const has_fleet_next)(blob_fleet *, uint32_t, blob_fleet_request *) = blob_fleet_next;
uint32_t (*const has_fleet_body)(blob_fleet *, uint32_t, uint8_t *, uint32_t) = blob_fleet_body;
blob_status (*const has_fleet_receive)(blob_fleet *, int, blob_input *) = blob_fleet_receive;
void (*const has_fleet_end)(blob_fleet *, int, uint32_t) = blob_fleet_end;
blob_status (*const has_fleet_activate)(blob_fleet *, uint32_t) = blob_fleet_activate;
blob_status (*const has_fleet_measure)(blob_fleet *, uint32_t, const char *, float) =
    blob_fleet_measure;

IS(BLOB_E_NOT_ENCRYPTED, 74)
IS(BLOB_E_ENCRYPTION_KEY, 75)
IS(BLOB_E_DECRYPT, 85)
IS(BLOB_E_ALLOCATION, 93)
IS(BLOB_E_NAME, 100)
IS(BLOB_E_UNSIGNED_WITH_KEYS, 101)
IS(BLOB_E_COMPILED_OUT, 102)
IS(BLOB_E_ADDRESS, 103)
IS(BLOB_E_OUTSIDE, 104)
IS(BLOB_E_BUILTIN, 105)
IS(BLOB_E_STATE_AREA, 106)
IS(BLOB_E_LOCAL_AREA, 107)
IS(BLOB_E_SCRATCH_AREA, 108)
IS(BLOB_FLEET_STORED_SIZE, 104)

THEN(blob_config, buffer_size, decryption)
THEN(blob_report_writer, write, user)
THEN(blob_report_writer, user, device_id)
THEN(blob_report_writer, device_id, metrics)
THEN(blob_report_writer, metrics, metric_count)
THEN(blob_fleet_config, receiver, name)
THEN(blob_fleet_config, name, enrolment_token)
THEN(blob_fleet_config, enrolment_token, load)
THEN(blob_fleet_config, load, save)
THEN(blob_fleet_config, save, random)
THEN(blob_fleet_config, random, user)
THEN(blob_fleet_config, user, device_token)
THEN(blob_fleet_config, device_token, serial_number)
THEN(blob_fleet_config, serial_number, attributes)
THEN(blob_fleet_config, attributes, range_size)
THEN(blob_fleet_config, range_size, metrics)
THEN(blob_fleet_config, metrics, metric_count)
THEN(blob_fleet_request, path, token)
THEN(blob_fleet_request, token, body_size)
THEN(blob_fleet_request, body_size, first)
THEN(blob_fleet_request, first, last)
THEN(blob_fleet_request, last, wait_ms)
