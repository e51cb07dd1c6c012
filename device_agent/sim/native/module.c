/* device_agent.sim._receiver. _receiver.pyi says what each method does. */
#include "device.h"

#define STEPS_PER_CALL 4096 /* then Python can look at its signals */

PyObject *status_of(device *self, blob_status status) {
    return PyErr_Occurred() ? NULL : PyLong_FromLong(self->chip.off ? OFF : status);
}

static PyObject *boot(device *self, PyObject *unused) {
    blob_status status;
    (void)unused;
    /* RAM does not survive, so nothing may depend on what it held. */
    memset(&self->receiver, 0xA5, sizeof self->receiver);
    memset(self->config.memory, 0xA5, self->config.partition_count * sizeof *self->config.memory);
    memset(self->held, 0, self->config.partition_count * sizeof *self->held);
    self->chip.off = 0;
    status = blob_init(&self->receiver, &self->config);
    if (status == BLOB_OK) status = blob_link_init(&self->link, &self->link_config);
    if (status == BLOB_OK && self->fleet_helper) {
        status = blob_fleet_init(&self->fleet, &self->fleet_config);
    }
    if (status == BLOB_OK || self->chip.off) return status_of(self, status);
    self->chip.off = 1;
    return PyErr_Occurred() ? NULL : PyLong_FromLong(status);
}

static PyObject *receive(device *self, PyObject *arguments) {
    const uint8_t *bytes;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size)) return NULL;
    return PyLong_FromSsize_t(
        self->chip.off ? size : (Py_ssize_t)blob_link_receive(&self->link, bytes, (uint32_t)size));
}

static PyObject *step(device *self, PyObject *arguments) {
    uint64_t started = self->chip.microseconds;
    blob_status status = BLOB_BUSY;
    uint32_t now_ms, steps;
    int timed;
    if (!PyArg_ParseTuple(arguments, "Ip", &now_ms, &timed)) return NULL;
    self->wrote = 0;
    for (steps = 0; steps < STEPS_PER_CALL && status == BLOB_BUSY && !self->chip.off; steps++) {
        status = blob_link_step(&self->link, now_ms);
        if (self->wrote || (timed && self->chip.microseconds != started)) break;
    }
    return status_of(self, status);
}

static PyObject *feed(device *self, PyObject *arguments) {
    blob_input input = {NULL, 0, 0};
    blob_status status = OFF;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "y#", &input.bytes, &size)) return NULL;
    input.size = (uint32_t)size;
    if (!self->chip.off) status = blob_begin(&self->receiver);
    if (status != BLOB_OK) return status_of(self, status);
    do {
        status = blob_step(&self->receiver, &input);
    } while (status == BLOB_BUSY && !self->chip.off);
    return status_of(self, status);
}

static int is_ready(device *self, uint32_t partition) {
    if (partition >= self->config.partition_count) {
        PyErr_SetString(PyExc_IndexError, "no such partition");
        return 0;
    }
    return !self->chip.off;
}

static PyObject *state(device *self, PyObject *arguments) {
    blob_report report;
    uint32_t partition;
    if (!PyArg_ParseTuple(arguments, "I", &partition)) return NULL;
    memset(&report, 0, sizeof report);
    if (is_ready(self, partition)) blob_describe(&self->receiver, partition, &report);
    if (PyErr_Occurred()) return NULL;
    return Py_BuildValue("NN", PyBool_FromLong(report.pending != NULL),
                         PyBool_FromLong(report.trial));
}

static PyObject *model(device *self, PyObject *arguments) {
    blob_model running;
    PyObject *bytes;
    uint32_t partition;
    if (!PyArg_ParseTuple(arguments, "I", &partition)) return NULL;
    if (!is_ready(self, partition) || blob_hold(&self->receiver, partition, &running) != BLOB_OK) {
        return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
    }
    bytes = PyBytes_FromStringAndSize((const char *)running.data, running.size);
    blob_let_go(&self->receiver, &running);
    return bytes;
}

static PyObject *hold(device *self, PyObject *arguments) {
    uint32_t partition;
    int wanted;
    if (!PyArg_ParseTuple(arguments, "Ip", &partition, &wanted)) return NULL;
    if (!is_ready(self, partition)) return status_of(self, OFF);
    blob_let_go(&self->receiver, &self->held[partition]);
    return status_of(self,
                     wanted ? blob_hold(&self->receiver, partition, &self->held[partition]) : 0);
}

static PyObject *activate(device *self, PyObject *arguments) {
    uint32_t partition;
    if (!PyArg_ParseTuple(arguments, "I", &partition)) return NULL;
    if (!is_ready(self, partition)) return status_of(self, OFF);
    return status_of(self, self->fleet_helper ? blob_fleet_activate(&self->fleet, partition)
                                              : blob_activate(&self->receiver, partition));
}

static PyObject *end_trial(device *self, PyObject *arguments) {
    uint32_t partition;
    blob_status reason;
    if (!PyArg_ParseTuple(arguments, "Ii", &partition, &reason)) return NULL;
    if (!is_ready(self, partition)) return status_of(self, OFF);
    return status_of(self, reason ? blob_revert(&self->receiver, partition, reason, 0)
                                  : blob_confirm(&self->receiver, partition));
}

static PyObject *save_local(device *self, PyObject *arguments) {
    blob_piece piece;
    Py_ssize_t size;
    uint32_t partition, steps, samples;
    if (!PyArg_ParseTuple(arguments, "Iy#II", &partition, &piece.bytes, &size, &steps, &samples)) {
        return NULL;
    }
    if (!is_ready(self, partition)) return status_of(self, OFF);
    piece.size = (uint32_t)size;
    return status_of(self, blob_local_save(&self->receiver, partition, &piece, 1, steps, samples));
}

static PyObject *set_metrics(device *self, PyObject *pairs) {
    Py_ssize_t i, count = PyTuple_Size(pairs);
    if (count < 0) return NULL;
    if (count > MOST_METRICS) return PyErr_Format(PyExc_ValueError, "too many metrics");
    self->link_config.metric_count = 0;
    for (i = 0; i < count; i++) {
        blob_metric *metric = &self->metrics[i];
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "sf", &metric->name, &metric->value)) {
            return NULL;
        }
    }
    Py_INCREF(pairs);
    Py_XDECREF(self->metric_owner);
    self->metric_owner = pairs;
    self->link_config.metric_count = (uint32_t)count;
    return Py_NewRef(Py_None);
}

static PyObject *cut(device *self, PyObject *arguments) {
    int at_once;
    if (!PyArg_ParseTuple(arguments, "pII", &at_once, &self->chip.cut_in, &self->chip.random)) {
        return NULL;
    }
    if (at_once) self->chip.off = 1;
    return Py_NewRef(Py_None);
}

static PyObject *chip(device *self, PyObject *unused) {
    const nor *flash = &self->chip;
    (void)unused;
    return Py_BuildValue("NKIIz", PyBool_FromLong(!flash->off),
                         (unsigned long long)flash->microseconds, flash->erases, flash->programs,
                         flash->violation);
}

static PyObject *device_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    PyObject *self = PyType_GenericAlloc(type, 0);
    (void)keywords;
    if (self && device_configure((device *)self, arguments) != 0) Py_CLEAR(self);
    return self;
}

static void device_dealloc(PyObject *self) {
    PyObject *type = (PyObject *)Py_TYPE(self);
    device_free((device *)self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *geometries(PyObject *module, PyObject *unused) {
    PyObject *all = PyDict_New();
    const nor_geometry *part;
    (void)module;
    (void)unused;
    for (part = nor_geometries; all && part->name; part++) {
        uint32_t rewrite_us =
            part->erase_us + part->sector_size / part->program_size * part->program_us;
        PyObject *facts = Py_BuildValue("IBI", part->sector_size, part->erased, rewrite_us);
        if (!facts || PyDict_SetItemString(all, part->name, facts) != 0) Py_CLEAR(all);
        Py_XDECREF(facts);
    }
    return all;
}

#define METHOD(name, flags) \
    { #name, (PyCFunction)name, flags, NULL }

static PyMethodDef methods[] = {
    METHOD(boot, METH_NOARGS),           METHOD(receive, METH_VARARGS),
    METHOD(step, METH_VARARGS),          METHOD(feed, METH_VARARGS),
    METHOD(state, METH_VARARGS),         METHOD(model, METH_VARARGS),
    METHOD(hold, METH_VARARGS),          METHOD(activate, METH_VARARGS),
    METHOD(cut, METH_VARARGS),           METHOD(end_trial, METH_VARARGS),
    METHOD(set_metrics, METH_O),         METHOD(chip, METH_NOARGS),
    METHOD(save_local, METH_VARARGS),    METHOD(fleet_join, METH_VARARGS),
    METHOD(fleet_next, METH_VARARGS),    METHOD(fleet_answer, METH_VARARGS),
    METHOD(fleet_measure, METH_VARARGS), {NULL, NULL, 0, NULL}};

static PyType_Slot slots[] = {{Py_tp_new, (void *)device_new},
                              {Py_tp_dealloc, (void *)device_dealloc},
                              {Py_tp_methods, methods},
                              {0, NULL}};

static PyType_Spec spec = {"device_agent.sim._receiver.Device", sizeof(device), 0,
                           Py_TPFLAGS_DEFAULT, slots};

static PyMethodDef functions[] = {METHOD(geometries, METH_NOARGS), {NULL, NULL, 0, NULL}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_receiver", NULL, -1, functions, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__receiver(void) {
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? PyType_FromSpec(&spec) : NULL;
    if (!type || PyModule_AddObjectRef(module, "Device", type) != 0) Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
