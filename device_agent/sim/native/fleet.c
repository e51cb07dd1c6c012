/* The device's fleet client. Python carries its requests, and lends it storage and randomness. */
#include "device.h"

static int take_bytes(device *self, const char *method, uint8_t *to, uint32_t size) {
    PyObject *result =
        PyErr_Occurred() ? NULL : PyObject_CallMethod(self->fleet_helper, method, "I", size);
    int whole = result && PyBytes_Size(result) == (Py_ssize_t)size;
    if (whole) memcpy(to, PyBytes_AsString(result), size);
    Py_XDECREF(result);
    return whole ? 0 : -1;
}

static int load(void *user, uint8_t *to, uint32_t size) {
    return take_bytes(user, "load", to, size);
}

static int get_random(void *user, uint8_t *to, uint32_t size) {
    return take_bytes(user, "random", to, size);
}

static int save(void *user, const uint8_t *from, uint32_t size) {
    device *self = user;
    PyObject *result;
    int saved;
    if (PyErr_Occurred() || self->chip.off) return -1;
    result = PyObject_CallMethod(self->fleet_helper, "save", "y#", from, (Py_ssize_t)size);
    saved = result == Py_True;
    Py_XDECREF(result);
    return saved ? 0 : -1;
}

PyObject *fleet_join(device *self, PyObject *arguments) {
    blob_fleet_config config = {0};
    PyObject *helper;
    if (!PyArg_ParseTuple(arguments, "OszzzI", &helper, &config.name, &config.enrolment_token,
                          &config.device_token, &config.attributes, &config.range_size)) {
        return NULL;
    }
    Py_INCREF(arguments);
    Py_XDECREF(self->fleet_arguments);
    self->fleet_arguments = arguments;
    self->fleet_helper = helper;
    config.receiver = &self->receiver;
    config.load = load;
    config.save = save;
    config.random = get_random;
    config.user = self;
    config.metrics = self->fleet_metrics;
    config.metric_count = MOST_METRICS;
    self->fleet_config = config;
    return status_of(self, blob_fleet_init(&self->fleet, &self->fleet_config));
}

static int has_joined(device *self) {
    if (!self->fleet_helper) PyErr_SetString(PyExc_RuntimeError, "the device is in no fleet");
    return self->fleet_helper != NULL;
}

PyObject *fleet_next(device *self, PyObject *arguments) {
    blob_fleet_request request = {0};
    blob_status status = BLOB_BUSY;
    PyObject *body;
    uint32_t now_ms, at = 0;
    if (!PyArg_ParseTuple(arguments, "I", &now_ms) || !has_joined(self)) return NULL;
    while (status == BLOB_BUSY && !self->chip.off) {
        status = blob_fleet_next(&self->fleet, now_ms, &request);
    }
    if (PyErr_Occurred()) return NULL;
    if (status != BLOB_NEED_INPUT || self->chip.off)
        return PyLong_FromUnsignedLong(request.wait_ms);
    if (!(body = PyBytes_FromStringAndSize(NULL, request.body_size))) return NULL;
    while (at < request.body_size) { /* in pieces, as firmware would */
        at += blob_fleet_body(&self->fleet, at, (uint8_t *)PyBytes_AsString(body) + at, 200);
    }
    return Py_BuildValue("ssNII", request.path, request.token, body, request.first, request.last);
}

PyObject *fleet_answer(device *self, PyObject *arguments) {
    blob_input input = {NULL, 0, 0};
    Py_ssize_t size;
    uint32_t now_ms, retry_after;
    int http_status;
    if (!PyArg_ParseTuple(arguments, "iy#II", &http_status, &input.bytes, &size, &now_ms,
                          &retry_after) ||
        !has_joined(self)) {
        return NULL;
    }
    input.size = (uint32_t)size;
    while (!self->chip.off && blob_fleet_receive(&self->fleet, http_status, &input) == BLOB_BUSY) {
        continue;
    }
    if (!self->chip.off) blob_fleet_end(&self->fleet, http_status, now_ms);
    blob_fleet_retry_after(&self->fleet, retry_after);
    return status_of(self, BLOB_OK);
}

/* The caller keeps the name alive. */
PyObject *fleet_measure(device *self, PyObject *arguments) {
    const char *name;
    uint32_t partition;
    float value;
    if (!PyArg_ParseTuple(arguments, "Isf", &partition, &name, &value) || !has_joined(self)) {
        return NULL;
    }
    return status_of(
        self, self->chip.off ? BLOB_OK : blob_fleet_measure(&self->fleet, partition, name, value));
}
