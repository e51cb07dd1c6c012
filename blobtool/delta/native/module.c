/* blobtool.delta._codec: the firmware's decoder and the encoder, for Python. See _codec.pyi. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "parser.h"
#include "prices.h"

typedef struct {
    encoder encoder;
    parser *parser;
    Py_buffer base, result, marks;
} session;

static void session_free(session *self)
{
    parser_free(self->parser);
    free(self->encoder.body);
    PyBuffer_Release(&self->base);
    PyBuffer_Release(&self->result);
    PyBuffer_Release(&self->marks);
    free(self);
}

static void capsule_free(PyObject *capsule)
{
    session_free(PyCapsule_GetPointer(capsule, NULL));
}

static int to_session(PyObject *capsule, void *address)
{
    return (*(session **)address = PyCapsule_GetPointer(capsule, NULL)) != NULL;
}

static PyObject *start(PyObject *module, PyObject *arguments)
{
    session *self = calloc(1, sizeof *self);
    Py_buffer stretches;
    unsigned int window, codec;
    pair files;
    (void)module;
    if (!self) {
        return PyErr_NoMemory();
    }
    if (!PyArg_ParseTuple(arguments, "y*y*IIy*w*", &self->base, &self->result, &window, &codec,
                          &stretches, &self->marks)) {
        free(self);
        return NULL;
    }
    files = (pair){self->base.buf, self->result.buf, (uint32_t)self->base.len,
                   (uint32_t)self->result.len};
    Py_BEGIN_ALLOW_THREADS
    encoder_init(&self->encoder, files, window, codec);
    self->encoder.marks = self->marks.buf;
    self->encoder.marks_end = self->encoder.marks + self->marks.len / sizeof(double);
    self->parser = parser_new(&files, stretches.buf, (size_t)stretches.len / sizeof(stretch));
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&stretches);
    if (!self->parser || self->encoder.fault) {
        session_free(self);
        return PyErr_NoMemory();
    }
    return PyCapsule_New(self, NULL, capsule_free);
}

static PyObject *encode(PyObject *module, PyObject *arguments)
{
    session *self;
    Py_buffer script, steps;
    unsigned int end;
    int is_trial;
    encoder copy, *to;
    double before;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&y*y*Ip", to_session, &self, &script, &steps, &end,
                          &is_trial)) {
        return NULL;
    }
    to = &self->encoder;
    if (is_trial) {
        copy = *to;
        copy.body = NULL;
        copy.marks = copy.marks_end;
        to = &copy;
    }
    before = encoder_bits(to);
    Py_BEGIN_ALLOW_THREADS
    const uint32_t *values = script.buf;
    encoder_run(to, (plan){values, values + script.len / 4, steps.buf, (size_t)steps.len / 4});
    parser_encode(self->parser, to, end < to->files.result_size ? end : to->files.result_size);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&script);
    PyBuffer_Release(&steps);
    if (to->fault && is_trial) {
        return PyFloat_FromDouble(Py_HUGE_VAL);
    }
    if (to->fault) {
        return PyErr_Format(PyExc_RuntimeError, "%s at byte %u", to->fault, to->state.made);
    }
    return PyFloat_FromDouble(encoder_bits(to) - before);
}

static PyObject *memory(PyObject *module, PyObject *capsule)
{
    session *self;
    const bp_state *state;
    (void)module;
    if (!to_session(capsule, &self)) {
        return NULL;
    }
    state = &self->encoder.state;
    return Py_BuildValue("I(III)y#", state->made, state->source[0], state->source[1],
                         state->source[2], state->templates, (Py_ssize_t)sizeof state->templates);
}

static PyObject *find(PyObject *module, PyObject *arguments)
{
    session *self;
    unsigned int position, near, most;
    uint32_t address = 0, length = 0, size;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&III", to_session, &self, &position, &near, &most)) {
        return NULL;
    }
    size = self->encoder.files.result_size;
    if (position < size && size - position >= LONG_KEY) {
        length = parser_find(self->parser, &self->encoder.files, position, near,
                             most < size - position ? most : size - position, &address);
    }
    return Py_BuildValue("II", address, length);
}

static PyObject *finish(PyObject *module, PyObject *capsule)
{
    session *self;
    (void)module;
    if (!to_session(capsule, &self)) {
        return NULL;
    }
    encoder_finish(&self->encoder);
    return PyBytes_FromStringAndSize((char *)self->encoder.body, (Py_ssize_t)self->encoder.size);
}

static PyObject *add_steps_in_place(PyObject *module, PyObject *arguments)
{
    Py_buffer values, counts;
    unsigned int fraction_bits, exponent_bits;
    int exponent;
    Py_ssize_t i;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "w*y*iII", &values, &counts, &exponent, &fraction_bits,
                          &exponent_bits)) {
        return NULL;
    }
    for (i = 0; i < values.len / 4 && i < counts.len / 4; i++) {
        uint32_t *value = (uint32_t *)values.buf + i;
        *value = add_steps(fraction_bits, exponent_bits, *value, ((uint32_t *)counts.buf)[i],
                           exponent);
    }
    PyBuffer_Release(&values);
    PyBuffer_Release(&counts);
    Py_RETURN_NONE;
}

static PyObject *words_as_bytes(const word_list *list)
{
    return PyBytes_FromStringAndSize((const char *)list->words, (Py_ssize_t)(4 * list->size));
}

static PyObject *read_stream(PyObject *module, PyObject *arguments)
{
    Py_buffer stream;
    word_list values = {NULL, 0, 0}, runs = {NULL, 0, 0};
    PyObject *result;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*", &stream)) {
        return NULL;
    }
    result = read_weight_stream(stream.buf, (uint32_t)stream.len, &values, &runs)
                 ? Py_BuildValue("NN", words_as_bytes(&values), words_as_bytes(&runs))
                 : Py_NewRef(Py_None);
    free(values.words);
    free(runs.words);
    PyBuffer_Release(&stream);
    return result;
}

static PyObject *read_header(PyObject *module, PyObject *arguments)
{
    blob_patch_header header;
    blob_patch_status status;
    const char *bytes;
    Py_ssize_t size;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size)) {
        return NULL;
    }
    memset(&header, 0, sizeof header);
    status = blob_patch_read_header(&header, (const uint8_t *)bytes, (uint32_t)size);
    return Py_BuildValue("iIIIIIy#y#", status, header.header_size, header.body_size,
                         header.base_size, header.result_size, header.window, header.base,
                         (Py_ssize_t)32, header.result, (Py_ssize_t)32);
}

/* The result's pages are touched only as they are made, so a damaged size costs no memory. */
static PyObject *decode_into(const Py_buffer *base, const Py_buffer *patch)
{
    blob_patch_header header;
    blob_patch decoder;
    pair files = {base->buf, NULL, 0, 0};
    blob_patch_io io = {pair_read_base, pair_read_result, &files};
    blob_patch_buffers buffers;
    PyObject *result;
    blob_patch_status status = blob_patch_read_header(&header, patch->buf, (uint32_t)patch->len);
    if (status != BLOB_PATCH_DONE || header.base_size != (size_t)base->len) {
        Py_RETURN_NONE;
    }
    if (!(result = PyBytes_FromStringAndSize(NULL, header.result_size))) {
        return NULL;
    }
    files.result = buffers.out = (uint8_t *)PyBytes_AsString(result);
    buffers.out_size = header.result_size;
    buffers.in = (const uint8_t *)patch->buf + header.header_size;
    buffers.in_size = (uint32_t)patch->len - header.header_size;
    Py_BEGIN_ALLOW_THREADS
    blob_patch_init(&decoder, &header);
    do {
        status = blob_patch_run(&decoder, &io, &buffers);
    } while (status == BLOB_PATCH_PAUSED);
    Py_END_ALLOW_THREADS
    if (status != BLOB_PATCH_DONE) {
        Py_DECREF(result);
        Py_RETURN_NONE;
    }
    return result;
}

static PyObject *decode(PyObject *module, PyObject *arguments)
{
    Py_buffer base, patch;
    PyObject *result;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*y*", &base, &patch)) {
        return NULL;
    }
    result = decode_into(&base, &patch);
    PyBuffer_Release(&base);
    PyBuffer_Release(&patch);
    return result;
}

static PyMethodDef methods[] = {
    {"start", start, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"memory", memory, METH_O, NULL},
    {"find", find, METH_VARARGS, NULL},
    {"finish", finish, METH_O, NULL},
    {"add_steps", add_steps_in_place, METH_VARARGS, NULL},
    {"read_stream", read_stream, METH_VARARGS, NULL},
    {"read_header", read_header, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_codec", NULL, 0, methods, NULL, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit__codec(void)
{
    prices_init();
    return PyModule_Create(&definition);
}
