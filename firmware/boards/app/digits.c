#include "digits.h"

#include <math.h>
#include <string.h>

#include "blob_view.h"
#include "board.h"

enum { PIXELS = 64, CLASSES = 10, WIDEST = 256 };

/* Row 91 of examples/digits-test.npz, in sixteenths: a slanted 6, which version 1 takes for a 4. */
static const uint8_t example[8][8] = {{0, 0, 0, 1, 9, 12, 4, 0},    {0, 0, 0, 10, 16, 1, 0, 0},
                                      {0, 0, 7, 13, 5, 0, 0, 0},    {0, 3, 14, 7, 1, 0, 0, 0},
                                      {1, 7, 15, 12, 12, 9, 1, 0},  {2, 11, 15, 12, 12, 12, 4, 0},
                                      {2, 15, 10, 6, 16, 10, 0, 0}, {1, 8, 15, 14, 6, 1, 0, 0}};

static float values[WIDEST]; /* the input, then each layer's output */

/* Runs the layer whose weights and bias are tensors `first` and `first + 1`. Returns its width, or
 * 0 if it is not a float layer that takes `inputs` values. */
static uint32_t dense(const blob_view *view, uint32_t first, uint32_t inputs) {
    static float sums[WIDEST];
    blob_tensor weights, bias;
    const float *weight;
    uint32_t outputs, out, in;
    if (blob_view_tensor(view, first, &weights)) return 0;
    if (blob_view_tensor(view, first + 1, &bias)) return 0;
    outputs = bias.size / sizeof(float);
    if (weights.type != BLOB_FLOAT32 || bias.type != BLOB_FLOAT32 || outputs > WIDEST ||
        weights.size != inputs * bias.size) {
        return 0;
    }
    weight = weights.data;
    memcpy(sums, bias.data, outputs * sizeof(float));
    for (out = 0; out < outputs; out++) {
        for (in = 0; in < inputs; in++) sums[out] += *weight++ * values[in];
    }
    memcpy(values, sums, sizeof sums);
    return outputs;
}

/* Turns the pixels in `values` into probabilities. Returns the likeliest class, or -1. */
static int run(const blob_view *view) {
    uint32_t width = PIXELS, tensor, i, best = 0;
    float top, total = 0;
    for (tensor = 0; width && tensor < view->tensor_count; tensor += 2) {
        for (i = 0; tensor && i < width; i++) values[i] = fmaxf(values[i], 0);
        width = dense(view, tensor, width);
    }
    if (width != CLASSES) return -1;
    for (i = 1; i < CLASSES; i++) best = values[i] > values[best] ? i : best;
    top = values[best];
    for (i = 0; i < CLASSES; i++) total += values[i] = expf(values[i] - top);
    for (i = 0; i < CLASSES; i++) values[i] /= total;
    return isfinite(total) ? (int)best : -1;
}

static int run_example(const blob_view *view) {
    uint32_t i;
    for (i = 0; i < PIXELS; i++) values[i] = example[i / 8][i % 8] / 16.0f;
    return run(view);
}

static void print_answer(int digit, uint32_t thousandths) {
    char class_text[] = "digit ?, confidence ", share_text[] = "?.???\r\n";
    class_text[6] = (char)('0' + digit);
    share_text[0] = (char)('0' + thousandths / 1000);
    share_text[2] = (char)('0' + thousandths / 100 % 10);
    share_text[3] = (char)('0' + thousandths / 10 % 10);
    share_text[4] = (char)('0' + thousandths % 10);
    board_print(class_text);
    board_print(share_text);
}

void digits_classify(const uint8_t *blob, uint32_t size) {
    blob_view view;
    int digit = blob_view_open(&view, blob, size) ? -1 : run_example(&view);
    if (digit >= 0) print_answer(digit, (uint32_t)(values[digit] * 1000 + 0.5f));
}

int digits_self_test(const uint8_t *blob, uint32_t size) {
    blob_view view;
    blob_sample input;
    if (blob_view_open(&view, blob, size)) return 0;
    if (blob_view_probe_input(&view, 0, &input)) return run_example(&view) >= 0;
    if (input.size != PIXELS * sizeof(float)) return 0;
    memcpy(values, input.data, input.size);
    return run(&view) >= 0 && blob_view_probe_matches(&view, 0, values, CLASSES * sizeof(float));
}
