/* Turns the constructor's tuples into the structs that firmware would declare. */
#include <stdlib.h>

#include "device.h"

#define WORK_BUFFER 512
#define MODEL_ALIGNMENT 16

static int read_area(device *self, PyObject *pair, blob_area *area) {
    area->flash = &self->chip.flash;
    return PyArg_ParseTuple(pair, "II", &area->offset, &area->size);
}

/* Python promises no alignment for its bytes, and the receiver asks for it. */
static int align_builtin(blob_partition *partition, uint8_t **copy) {
    uint8_t *aligned;
    if (!partition->builtin) return 1;
    if (!(*copy = malloc((size_t)partition->builtin_size + MODEL_ALIGNMENT))) {
        PyErr_NoMemory();
        return 0;
    }
    aligned = *copy + (MODEL_ALIGNMENT - (uintptr_t)*copy % MODEL_ALIGNMENT);
    partition->builtin = memcpy(aligned, partition->builtin, partition->builtin_size);
    return 1;
}

static int read_partition(device *self, PyObject *tuple, blob_partition *to) {
    blob_area *areas[] = {&to->slots[0], &to->slots[1], &to->state,
                          &to->staging,  &to->scratch,  &to->local};
    blob_expects *expects = &to->expects;
    PyObject *pairs[6];
    Py_ssize_t builtin_size;
    int i;
    if (!PyArg_ParseTuple(tuple, "s(OOOOOO)z#(zzzz)", &to->name, &pairs[0], &pairs[1], &pairs[2],
                          &pairs[3], &pairs[4], &pairs[5], &to->builtin, &builtin_size,
                          &expects->interface_id, &expects->io, &expects->graph,
                          &expects->quantization)) {
        return 0;
    }
    to->builtin_size = (uint32_t)builtin_size;
    for (i = 0; i < 6; i++) {
        if (!read_area(self, pairs[i], areas[i])) return 0;
    }
    return 1;
}

static int read_keys(device *self, PyObject *keys) {
    Py_ssize_t i, count = PyTuple_Size(keys);
    for (i = 0; i < count; i++) {
        PyObject *key = PyTuple_GetItem(keys, i);
        if (i >= BLOB_KEYS || PyBytes_Size(key) != BLOB_KEY_SIZE) {
            PyErr_SetString(PyExc_ValueError, "a device holds up to two keys of 65 bytes");
            return 0;
        }
        self->config.keys[i] = (const uint8_t *)PyBytes_AsString(key);
    }
    return 1;
}

static int allocate(device *self, uint32_t write_size) {
    blob_config *config = &self->config;
    size_t count = config->partition_count + 1;
    config->buffer_size = 2 * write_size > WORK_BUFFER ? 2 * write_size : WORK_BUFFER;
    config->buffer = malloc(config->buffer_size);
    config->partitions = self->partitions = calloc(count, sizeof *self->partitions);
    config->memory = calloc(count, sizeof *config->memory);
    self->held = calloc(count, sizeof *self->held);
    self->builtins = calloc(count, sizeof *self->builtins);
    self->shadow = calloc(NOR_SHADOW_SIZE((size_t)self->cells.len) + 1, 1);
    self->link_config.buffer = malloc(self->link_config.buffer_size + 1u);
    if (config->buffer && self->partitions && config->memory && self->held && self->builtins &&
        self->shadow && self->link_config.buffer) {
        return 1;
    }
    PyErr_NoMemory();
    return 0;
}

int device_configure(device *self, PyObject *arguments) {
    blob_runtime *runtime = &self->config.runtime;
    blob_link_config *link = &self->link_config;
    const nor_geometry *geometry;
    const char *part;
    const uint8_t *secret;
    Py_ssize_t secret_size;
    PyObject *partitions, *keys;
    uint32_t i;
    self->arguments = Py_NewRef(arguments);
    if (!PyArg_ParseTuple(arguments, "Ow*ssO!O!z#I(zzzzI)(HHbz)", &self->helper, &self->cells,
                          &part, &self->config.product, &PyTuple_Type, &partitions, &PyTuple_Type,
                          &keys, &secret, &secret_size, &self->config.allow, &runtime->name,
                          &runtime->format, &runtime->operators, &runtime->accelerator,
                          &runtime->arena, &link->buffer_size, &link->halt_ms, &link->lockstep,
                          &link->device_id)) {
        return -1;
    }
    if (secret && secret_size != BLOB_SECRET_SIZE) {
        PyErr_SetString(PyExc_ValueError, "an encryption key has 32 bytes");
        return -1;
    }
    if (!(geometry = nor_find(part))) {
        PyErr_SetString(PyExc_ValueError, "no such flash part");
        return -1;
    }
    self->config.partition_count = (uint32_t)PyTuple_Size(partitions);
    if (!allocate(self, geometry->write_size) || !read_keys(self, keys)) return -1;
    nor_init(&self->chip, geometry, self->cells.buf, (uint32_t)self->cells.len, self->shadow);
    self->chip.off = 1;
    for (i = 0; i < self->config.partition_count; i++) {
        if (!read_partition(self, PyTuple_GetItem(partitions, i), &self->partitions[i])) return -1;
        if (!align_builtin(&self->partitions[i], &self->builtins[i])) return -1;
    }
    link->receiver = &self->receiver;
    link->metrics = self->metrics;
    return device_connect(self, secret) ? -1 : 0;
}

void device_free(device *self) {
    uint32_t i;
    for (i = 0; self->builtins && i < self->config.partition_count; i++) free(self->builtins[i]);
    free(self->builtins);
    free(self->config.buffer);
    free(self->config.memory);
    free(self->partitions);
    free(self->held);
    free(self->shadow);
    free(self->link_config.buffer);
    PyBuffer_Release(&self->cells);
    Py_XDECREF(self->metric_owner);
    Py_XDECREF(self->arguments);
    Py_XDECREF(self->fleet_arguments);
}
