
#include "uTensor.h"

/* Scales and zero points that are read from the blob, so that they change with the weights. */
class ${p}_params : public uTensor::QuantizationParams {
  public:
    explicit ${p}_params(${p}_grid grid)
        : uTensor::QuantizationParams(grid.zero_points, grid.scales, (int)grid.channels) {}
    int32_t get_zeroP_for_channel(int i) const override {
        return _zp ? _zp[_num_channels > 1 ? 2 * i : 0] : 0;
    }
    float get_scale_for_channel(int i) const override { return _scale[_num_channels > 1 ? i : 0]; }
};

/* Gives a tensor, such as an activation, the quantization that the blob has for `id`. */
static inline void ${p}_quantize(uTensor::Tensor &tensor, const void *base, uint32_t id) {
    ${p}_grid grid = ${p}_quantization(base, id);
    if (grid.channels) tensor->set_quantization_params(${p}_params(grid));
}

/* Shows weights that are stored [outputs, inputs] as the [inputs, outputs] that uTensor wants. */
class ${p}_transposed_ : public uTensor::RomTensor {
  public:
    ${p}_transposed_(const TensorShape &shape, ttype type, const void *data)
        : uTensor::RomTensor(shape, type, data) {}

  protected:
    void *read(uint32_t index) const override {
        const TensorShape &shape = get_shape();
        return uTensor::RomTensor::read(index % shape[1] * shape[0] + index / shape[1]);
    }
    /* uTensor's kernels also read through this. */
    void *write(uint32_t index) override { return read(index); }
    size_t _get_readable_block(const void *&block, uint16_t, uint32_t index) const override {
        block = read(index);
        return 1;
    }
};

static inline uTensor::Tensor ${p}_tensor_(uTensor::RomTensor *rom, const void *base, uint32_t id) {
    uTensor::Tensor tensor(rom);
    ${p}_quantize(tensor, base, id);
    return tensor;
}

$tensors

/* Define ${P}_BASE as the blob's address, or as a variable that holds it, and this header takes
 * the place of utensor_cgen's params header. That code has its scales compiled in, so also call
 * ${p}_has_same_scales. Fully-connected weights are here only with `pack --layout utensor`. */
#ifdef ${P}_BASE
$aliases
#endif
