/* The callbacks that firmware would supply, passed on to a Python object. An exception makes the
 * callback fail, and stays set until the device's method returns. */
#include "device.h"

static int succeeded(PyObject *result) {
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int hash_start(void *user) {
    device *self = user;
    if (PyErr_Occurred()) return -1;
    return succeeded(PyObject_CallMethod(self->helper, "hash_start", NULL));
}

static int pass_bytes(device *self, const char *method, const uint8_t *bytes, uint32_t size) {
    PyObject *copy = PyErr_Occurred() ? NULL : PyBytes_FromStringAndSize((const char *)bytes, size);
    return copy ? succeeded(PyObject_CallMethod(self->helper, method, "N", copy)) : -1;
}

static int hash_update(void *user, const uint8_t *bytes, uint32_t size) {
    return pass_bytes(user, "hash_update", bytes, size);
}

static int hash_finish(void *user, uint8_t digest[BLOB_HASH_SIZE]) {
    device *self = user;
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallMethod(self->helper, "digest", NULL);
    int whole = result && PyBytes_Size(result) == BLOB_HASH_SIZE;
    if (whole) memcpy(digest, PyBytes_AsString(result), BLOB_HASH_SIZE);
    Py_XDECREF(result);
    return whole ? 0 : -1;
}

static int verify(void *user, const uint8_t key[BLOB_KEY_SIZE],
                  const uint8_t digest[BLOB_HASH_SIZE],
                  const uint8_t signature[BLOB_SIGNATURE_SIZE]) {
    device *self = user;
    PyObject *result;
    int good;
    if (PyErr_Occurred()) return -1;
    result = PyObject_CallMethod(self->helper, "verify", "y#y#y#", key, (Py_ssize_t)BLOB_KEY_SIZE,
                                 digest, (Py_ssize_t)BLOB_HASH_SIZE, signature,
                                 (Py_ssize_t)BLOB_SIGNATURE_SIZE);
    good = result == Py_True;
    Py_XDECREF(result);
    return good ? 0 : -1;
}

static int decrypt(void *user, const uint8_t key[BLOB_SECRET_SIZE],
                   const uint8_t nonce[BLOB_NONCE_SIZE], const uint8_t *associated,
                   uint32_t associated_size, uint8_t *bytes, uint32_t size) {
    device *self = user;
    PyObject *result;
    int good;
    if (PyErr_Occurred()) return -1;
    result =
        PyObject_CallMethod(self->helper, "decrypt", "y#y#y#y#", key, (Py_ssize_t)BLOB_SECRET_SIZE,
                            nonce, (Py_ssize_t)BLOB_NONCE_SIZE, associated,
                            (Py_ssize_t)associated_size, bytes, (Py_ssize_t)size + BLOB_MAC_SIZE);
    good = result && result != Py_None && PyBytes_Size(result) == (Py_ssize_t)size;
    if (good) memcpy(bytes, PyBytes_AsString(result), size);
    Py_XDECREF(result);
    return good ? 0 : -1;
}

static void write_line(void *user, const uint8_t *bytes, uint32_t size) {
    device *self = user;
    self->wrote = 1;
    if (!self->chip.off) pass_bytes(self, "write", bytes, size);
}

int device_connect(device *self, const uint8_t *secret) {
    self->crypto.hash_start = hash_start;
    self->crypto.hash_update = hash_update;
    self->crypto.hash_finish = hash_finish;
    self->crypto.verify = verify;
    self->crypto.user = self;
    self->config.crypto = &self->crypto;
    self->link_config.write = write_line;
    self->link_config.user = self;
    if (!secret) return 0;
    self->config.decryption = &self->decryption;
    return blob_decryption_init(&self->decryption, &self->crypto, decrypt, secret);
}
