/* Calls all of blob_view.h on a blob that lies at an odd address, with nothing around it.
 *
 *   view_driver show BLOB [KEY...]   prints what it reads, one JSON list a line
 *   view_driver match BLOB OUTPUT    exits with 0 if OUTPUT matches the probe
 *   view_driver damage BLOB [KEY...] reads every cut-off and many damaged copies
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "blob_view.h"

static FILE *out;
static uint8_t file[1 << 21];

static void show_bytes(const void *bytes, size_t size) {
    size_t i;
    fputs(",\"", out);
    for (i = 0; i < size; i++) {
        fprintf(out, "%02x", ((const uint8_t *)bytes)[i]);
    }
    fputs("\"", out);
}

static void show_tensor(const char *label, const blob_view *view, const blob_tensor *t) {
    uint32_t i;
    long offset = t->data ? (const uint8_t *)t->data - view->base : 0;
    volatile uint8_t last = t->size ? ((const uint8_t *)t->data)[t->size - 1] : 0;
    (void)last;
    fprintf(out, "[\"%s\",%u,%u,%ld,%u,%d,%d,\"%s\"", label, t->subgraph, t->index, offset, t->size,
            t->type, t->trainable, t->layout);
    show_bytes(t->name, strlen(t->name));
    for (i = 0; i < t->rank; i++) {
        fprintf(out, ",%d", blob_tensor_dim(t, i));
    }
    for (i = 0; i < t->scale_count; i++) {
        fprintf(out, ",[%.17g,%d,%d]", blob_tensor_scale(t, i), blob_tensor_zero_point(t, i),
                t->axis);
    }
    fputs("]\n", out);
}

static void show_key(const blob_view *view, const char *name) {
    blob_value value;
    uint32_t i;
    fprintf(out, "[\"key\",%d", blob_view_key(view, name, &value));
    for (i = 0; i <= value.count; i++) {
        const char *text = blob_value_text(&value, i, "?");
        fprintf(out, ",[%lld,%g", (long long)blob_value_int(&value, i, -1),
                blob_value_float(&value, i, -1));
        show_bytes(text, strlen(text));
        fputs("]", out);
    }
    fputs("]\n", out);
}

static void show_probe(const blob_view *view) {
    blob_sample input, output;
    blob_view_probe_input(view, 0, &input);
    blob_view_probe_output(view, 0, &output);
    fprintf(out, "[\"probe\",%d", blob_view_probe_matches(view, 0, output.data, output.size));
    show_bytes(input.data, input.size);
    fputs("]\n", out);
}

static void show(uint32_t size, char **keys) {
    uint8_t *memory = malloc(size + 1);
    blob_view view;
    blob_tensor tensor;
    uint32_t i;
    int status = blob_view_open(&view, memcpy(memory + 1, file, size), size);
    const uint8_t *wof = blob_view_wof(&view), *hash = blob_view_graph_hash(&view);
    fprintf(out, "[\"open\",%d,%u,%u", status, view.size, view.payload_size);
    show_bytes(wof, wof ? 4 : 0);
    show_bytes(hash, hash ? 32 : 0);
    fputs("]\n", out);
    for (i = 0; blob_view_tensor(&view, i, &tensor) == BLOB_VIEW_OK; i++) {
        show_tensor("constant", &view, &tensor);
    }
    for (i = 0; i < 16; i++) {
        if (blob_view_model_tensor(&view, 0, i, &tensor) == BLOB_VIEW_OK && tensor.scale_count) {
            show_tensor("quantized", &view, &tensor);
        }
    }
    while (*keys) {
        show_key(&view, *keys++);
    }
    show_probe(&view);
    free(memory);
}

static void damage(uint32_t size, char **keys) {
    static const uint8_t flips[] = {0x01, 0x04, 0x20, 0x80, 0xFF};
    uint32_t at, flip;
    for (at = 0; at < size; at++) {
        show(at, keys);
        for (flip = 0; flip < sizeof flips; flip++) {
            file[at] ^= flips[flip];
            show(size, keys);
            file[at] ^= flips[flip];
        }
    }
}

static uint32_t load(const char *path, uint8_t *to, size_t room) {
    FILE *stream = fopen(path, "rb");
    size_t size = fread(to, 1, room, stream);
    fclose(stream);
    return (uint32_t)size;
}

int main(int count, char **arguments) {
    uint32_t size = count > 2 ? load(arguments[2], file, sizeof file) : 0;
    out = stdout;
    if (!strcmp(arguments[1], "match")) {
        uint8_t output[65];
        blob_view view;
        blob_view_open(&view, file, size);
        return blob_view_probe_matches(&view, 0, output + 1, load(arguments[3], output + 1, 64))
                   ? 0
                   : 7;
    }
    (strcmp(arguments[1], "damage") ? show : damage)(size, arguments + 3);
    return 0;
}
