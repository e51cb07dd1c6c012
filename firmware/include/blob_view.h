/* Reads a blob in place, for the application: tensors, keys, attached files and the self-test.
 *
 * It uses no heap or globals, never reads outside the bytes that it is given, and makes no
 * unaligned access. It does not hash: the receiver has done that. All pointers that it returns
 * point into the blob. docs/formats/blob.md specifies the bytes.
 */
#ifndef BLOB_VIEW_H
#define BLOB_VIEW_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BLOB_VIEW_FORMAT 1      /* the format version that this code reads */
#define BLOB_VIEW_WOF_OFFSET 80 /* where the .wof starts in a weights-only blob */

typedef enum {
    BLOB_VIEW_OK = 0,
    BLOB_VIEW_E_FOREIGN = -1, /* not a blob */
    BLOB_VIEW_E_NEWER = -2,   /* a blob of a newer format */
    BLOB_VIEW_E_DAMAGED = -3, /* cut off, or it contradicts itself */
    BLOB_VIEW_E_ABSENT = -4   /* there is no such tensor, key or probe */
} blob_view_status;

/* ONNX and ExecuTorch blobs have the raw form too: their own bytes first, and no tensor table. */
typedef enum { BLOB_FORM_WHOLE = 0, BLOB_FORM_WEIGHTS_ONLY = 1, BLOB_FORM_RAW = 2 } blob_form;

/* The common element types. All have the codes of the model's schema. */
enum {
    BLOB_FLOAT32 = 0,
    BLOB_FLOAT16 = 1,
    BLOB_INT32 = 2,
    BLOB_UINT8 = 3,
    BLOB_INT64 = 4,
    BLOB_BOOL = 6,
    BLOB_INT16 = 7,
    BLOB_INT8 = 9,
    BLOB_UINT32 = 15,
    BLOB_UINT16 = 16,
    BLOB_INT4 = 17
};

typedef struct {
    const uint8_t *base;
    uint32_t size;         /* of the blob, which may be less than its slot's */
    uint32_t payload_size; /* for a raw blob, the bytes at `base` that were packed; else `size` */
    uint32_t tensor_count; /* entries in the table */
    blob_form form;
    uint32_t table, weights, records, records_end; /* private */
} blob_view;

/* `size` may be that of the whole slot, except for a raw blob, which is found by its last bytes.
 * After a failure the view is empty: every call on it reports that nothing is there. */
blob_view_status blob_view_open(blob_view *view, const void *base, uint32_t size);

/* ---- Tensors ---- */

typedef struct {
    const void *data;         /* NULL for an activation */
    uint32_t size;            /* in bytes */
    int type;                 /* BLOB_INT8 and so on */
    uint32_t subgraph, index; /* its place in the model */
    int trainable;
    const char *name;
    const char *layout; /* in a weights-only blob, a oneDNN tag if it was reordered; else "" */
    uint32_t rank;
    uint32_t scale_count;      /* 0: not quantized; 1: per tensor; more: per channel */
    uint32_t zero_point_count; /* 0: all are zero */
    int32_t axis;              /* the dimension that the channels are on */
    /* Little-endian int32, float and int64 arrays. The functions below read them anywhere. */
    const uint8_t *shape, *scales, *zero_points;
} blob_tensor;

/* The constant with this number. They are in order of first use, as `blobtool inspect` shows. */
blob_view_status blob_view_tensor(const blob_view *view, uint32_t number, blob_tensor *tensor);

/* Any tensor by its place in the model, such as an activation whose scale is wanted. A
 * weights-only blob knows only the constants and the activations that are quantized. */
blob_view_status blob_view_model_tensor(const blob_view *view, uint32_t subgraph, uint32_t index,
                                        blob_tensor *tensor);

int32_t blob_tensor_dim(const blob_tensor *tensor, uint32_t dimension); /* 1 past the rank */
/* A per-tensor value is given for every channel. Without quantization they are 1 and 0. */
float blob_tensor_scale(const blob_tensor *tensor, uint32_t channel);
int32_t blob_tensor_zero_point(const blob_tensor *tensor, uint32_t channel);

/* For onert-micro's OMConfig::wof_ptr. NULL unless the blob is weights-only, has one subgraph and
 * keeps the model's layouts. */
const void *blob_view_wof(const blob_view *view);

/* The 32-byte hash of the graph that a weights-only blob fits. NULL for the other forms. */
const uint8_t *blob_view_graph_hash(const blob_view *view);

/* ---- Keys and attached files ---- */

typedef enum {
    BLOB_VALUE_TEXT = 1,
    BLOB_VALUE_INT = 2,
    BLOB_VALUE_FLOAT = 3,
    BLOB_VALUE_BOOL = 4,
    BLOB_VALUE_JSON = 5, /* any other value, as JSON text */
    BLOB_VALUE_FILE = 6
} blob_value_type;

typedef struct {
    blob_value_type type; /* of a list: that of its items */
    uint32_t count;       /* items; 1 unless it is a list */
    const uint8_t *data;  /* a zero byte follows, so text and text files are C strings */
    uint32_t size;
} blob_value;

/* After a failure `value` is empty, so the functions below give their fallback. */
blob_view_status blob_view_key(const blob_view *view, const char *name, blob_value *value);

/* Each gives `fallback` if there is no such item, or if it has another type. */
int64_t blob_value_int(const blob_value *value, uint32_t item, int64_t fallback); /* or a bool */
float blob_value_float(const blob_value *value, uint32_t item, float fallback);   /* or an int */
const char *blob_value_text(const blob_value *value, uint32_t item, const char *fallback);

/* ---- The self-test that `pack --probe` stores ---- */

typedef struct {
    const void *data;
    uint32_t size;
    int type;
    float tolerance; /* of an output */
} blob_sample;

/* Copy each input into the model's input tensor of the same number, and run the model. */
blob_view_status blob_view_probe_input(const blob_view *view, uint32_t number, blob_sample *input);
blob_view_status blob_view_probe_output(const blob_view *view, uint32_t number,
                                        blob_sample *expected);

/* 1 if the model's output of this number is the expected one. Integers may be off by the
 * tolerance, and floats by the tolerance times max(1, |expected|). 0 otherwise: also for NaN,
 * for another size, and for a blob without a probe. */
int blob_view_probe_matches(const blob_view *view, uint32_t number, const void *output,
                            uint32_t size);

#ifdef __cplusplus
}
#endif

#endif
