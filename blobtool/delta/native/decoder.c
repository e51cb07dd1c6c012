/* The firmware's decoder, compiled as one file for speed. */
#define SHARED static

#include "patch/decoder.c"
#include "patch/element.c"
#include "patch/ethos_u_reader.c"
#include "patch/ethos_u_records.c"
#include "patch/ethos_u_weights.c"
#include "patch/ethos_u_writer.c"
#include "patch/fetch.c"
#include "patch/floats.c"
#include "patch/header.c"
#include "patch/ops.c"
#include "patch/range_decoder.c"
#include "patch/residual.c"
#include "patch/symbols.c"
#include "patch/tensor.c"
