/* blobtool.delta._codec: the firmware's decoder and the encoder, for Python. See _codec.pyi. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "parser.h"
#include "prices.h"
#include "taps.h"

typedef struct {
    encoder encoder;
    parser *parser;
    Py_buffer base, result, marks;
} session;

static void session_free(session *self) {
    parser_free(self->parser);
    free(self->encoder.body);
    PyBuffer_Release(&self->base);
    PyBuffer_Release(&self->result);
    PyBuffer_Release(&self->marks);
    free(self);
}

static void capsule_free(PyObject *capsule) { session_free(PyCapsule_GetPointer(capsule, NULL)); }

static int to_session(PyObject *capsule, void *address) {
    return (*(session **)address = PyCapsule_GetPointer(capsule, NULL)) != NULL;
}

static PyObject *start(PyObject *module, PyObject *arguments) {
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
    Py_BEGIN_ALLOW_THREADS encoder_init(&self->encoder, files, window, codec);
    self->encoder.marks = self->marks.buf;
    self->encoder.marks_end = self->encoder.marks + self->marks.len / sizeof(double);
    self->parser = parser_new(&files, stretches.buf, (size_t)stretches.len / sizeof(stretch));
    Py_END_ALLOW_THREADS PyBuffer_Release(&stretches);
    if (!self->parser || self->encoder.fault) {
        session_free(self);
        return PyErr_NoMemory();
    }
    return PyCapsule_New(self, NULL, capsule_free);
}

/* Gives the bits spent, and releases both buffers. */
static double follow(parser *bytes, encoder *to, Py_buffer *script, Py_buffer *steps,
                     uint32_t end) {
    const uint32_t *values = script->buf;
    double before = encoder_bits(to);
    Py_BEGIN_ALLOW_THREADS encoder_run(
        to, (plan){values, values + script->len / 4, steps->buf, (size_t)steps->len / 4});
    parser_encode(bytes, to, end < to->files.result_size ? end : to->files.result_size);
    Py_END_ALLOW_THREADS PyBuffer_Release(script);
    PyBuffer_Release(steps);
    return encoder_bits(to) - before;
}

static PyObject *encode(PyObject *module, PyObject *arguments) {
    session *self;
    Py_buffer script, steps;
    unsigned int end;
    double bits;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&y*y*I", to_session, &self, &script, &steps, &end)) {
        return NULL;
    }
    bits = follow(self->parser, &self->encoder, &script, &steps, end);
    if (self->encoder.fault) {
        return PyErr_Format(PyExc_RuntimeError, "%s at byte %u", self->encoder.fault,
                            self->encoder.state.made);
    }
    return PyFloat_FromDouble(bits);
}

static PyObject *trial(PyObject *module, PyObject *arguments) {
    session *self;
    Py_buffer script, steps;
    unsigned int end;
    double limit, bits;
    encoder copy;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&y*y*Id", to_session, &self, &script, &steps, &end,
                          &limit)) {
        return NULL;
    }
    copy = self->encoder;
    copy.body = NULL;
    copy.marks = copy.marks_end;
    copy.capacity = limit < UINT32_MAX ? copy.size + (size_t)(limit / 8) + 2 : SIZE_MAX;
    bits = follow(self->parser, &copy, &script, &steps, end);
    return PyFloat_FromDouble(copy.fault ? Py_HUGE_VAL : bits);
}

static PyObject *memory(PyObject *module, PyObject *capsule) {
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

static PyObject *find(PyObject *module, PyObject *arguments) {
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

static PyObject *finish(PyObject *module, PyObject *capsule) {
    session *self;
    (void)module;
    if (!to_session(capsule, &self)) {
        return NULL;
    }
    encoder_finish(&self->encoder);
    return PyBytes_FromStringAndSize((char *)self->encoder.body, (Py_ssize_t)self->encoder.size);
}

static PyObject *add_steps_in_place(PyObject *module, PyObject *arguments) {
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
        *value =
            add_steps(fraction_bits, exponent_bits, *value, ((uint32_t *)counts.buf)[i], exponent);
    }
    PyBuffer_Release(&values);
    PyBuffer_Release(&counts);
    Py_RETURN_NONE;
}

static PyObject *choose_taps_for_rows(PyObject *module, PyObject *arguments) {
    Py_buffer gram, products, energies, prices, taps;
    unsigned int width, reach;
    double floor, saved = 0;
    uint32_t count, others, row;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y*y*y*y*IIdw*", &gram, &products, &energies, &prices, &width,
                          &reach, &floor, &taps)) {
        return NULL;
    }
    count = (uint32_t)(energies.len / 4);
    others = (uint32_t)(products.len / energies.len);
    reach = reach < TAPS_REACH ? reach : TAPS_REACH;
    for (row = 0; row < count; row++) {
        uint32_t end = others - count + row, first = end > reach ? end - reach : 0;
        tap_candidates rows = {(float *)gram.buf + first * others + first,
                               (float *)products.buf + row * others + first, end - first, others};
        saved += choose_taps(rows, width, ((float *)energies.buf)[row], floor,
                             ((float *)prices.buf)[row], (float *)taps.buf + 2 * BP_ROW_TAPS * row);
    }
    PyBuffer_Release(&gram);
    PyBuffer_Release(&products);
    PyBuffer_Release(&energies);
    PyBuffer_Release(&prices);
    PyBuffer_Release(&taps);
    return PyFloat_FromDouble(saved);
}

static PyObject *words_as_bytes(const word_list *list) {
    return PyBytes_FromStringAndSize((const char *)list->words, (Py_ssize_t)(4 * list->size));
}

static PyObject *read_stream(PyObject *module, PyObject *arguments) {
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

static PyObject *read_header(PyObject *module, PyObject *arguments) {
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
static PyObject *decode_into(const Py_buffer *base, const Py_buffer *patch) {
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
    Py_BEGIN_ALLOW_THREADS blob_patch_init(&decoder, &header);
    do {
        status = blob_patch_run(&decoder, &io, &buffers);
    } while (status == BLOB_PATCH_PAUSED);
    Py_END_ALLOW_THREADS if (status != BLOB_PATCH_DONE) {
        Py_DECREF(result);
        Py_RETURN_NONE;
    }
    return result;
}

static PyObject *decode(PyObject *module, PyObject *arguments) {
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

/* Compares a piece at a time, so that the result need not be in memory twice. */
static int makes_result(pair *files, const blob_patch_header *header, const uint8_t *body) {
    blob_patch decoder;
    blob_patch_io io = {pair_read_base, pair_read_result, files};
    blob_patch_buffers buffers = {body, header->body_size, NULL, 0};
    blob_patch_status status;
    uint8_t piece[16384];
    blob_patch_init(&decoder, header);
    do {
        const uint8_t *wanted = files->result + blob_patch_made(&decoder);
        buffers.out = piece;
        buffers.out_size = sizeof piece;
        status = blob_patch_run(&decoder, &io, &buffers);
        if (memcmp(piece, wanted, sizeof piece - buffers.out_size)) {
            return 0;
        }
    } while (status == BLOB_PATCH_OUTPUT_FULL || status == BLOB_PATCH_PAUSED);
    return status == BLOB_PATCH_DONE;
}

static PyObject *verify(PyObject *module, PyObject *arguments) {
    const char *base, *patch, *result;
    Py_ssize_t base_size, patch_size, result_size;
    blob_patch_header header;
    int is_right;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "y#y#y#", &base, &base_size, &patch, &patch_size, &result,
                          &result_size)) {
        return NULL;
    }
    if (blob_patch_read_header(&header, (const uint8_t *)patch, (uint32_t)patch_size) ||
        header.base_size != (size_t)base_size || header.result_size != (size_t)result_size ||
        (size_t)header.header_size + header.body_size != (size_t)patch_size) {
        Py_RETURN_FALSE;
    }
    Py_BEGIN_ALLOW_THREADS pair files = {(const uint8_t *)base, (const uint8_t *)result, 0, 0};
    is_right = makes_result(&files, &header, (const uint8_t *)patch + header.header_size);
    Py_END_ALLOW_THREADS return PyBool_FromLong(is_right);
}

static PyMethodDef methods[] = {
    {"start", start, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"trial", trial, METH_VARARGS, NULL},
    {"memory", memory, METH_O, NULL},
    {"find", find, METH_VARARGS, NULL},
    {"finish", finish, METH_O, NULL},
    {"add_steps", add_steps_in_place, METH_VARARGS, NULL},
    {"choose_taps", choose_taps_for_rows, METH_VARARGS, NULL},
    {"read_stream", read_stream, METH_VARARGS, NULL},
    {"read_header", read_header, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {"verify", verify, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_codec", NULL, 0, methods, NULL, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit__codec(void) {
    prices_init();
    return PyModule_Create(&definition);
}
