// The few parts of uTensor's interface that the exported header uses, for machines without it.
#include <cstddef>
#include <cstdint>
#include <memory>

enum ttype : uint8_t { i8, u8, i16, u16, i32, u32, flt };

struct TensorShape {
    explicit TensorShape(uint16_t a, uint16_t b = 1, uint16_t c = 1, uint16_t d = 1)
        : extents{a, b, c, d} {}
    uint16_t operator[](int axis) const { return extents[axis]; }
    uint16_t extents[4];
};

namespace uTensor {

class QuantizationParams {
  public:
    QuantizationParams(const int32_t *zp, const float *scale, int count)
        : _zp(zp), _scale(scale), _num_channels(count) {}
    virtual ~QuantizationParams() {}
    virtual int32_t get_zeroP_for_channel(int) const = 0;
    virtual float get_scale_for_channel(int) const = 0;

  protected:
    const int32_t *_zp;
    const float *_scale;
    int _num_channels;
};

class RomTensor {
  public:
    RomTensor(const TensorShape &shape, ttype type, const void *data)
        : shape_(shape), unit_(type < i16   ? 1
                               : type < i32 ? 2
                                            : 4),
          data_((const char *)data) {}
    virtual ~RomTensor() {}
    const TensorShape &get_shape() const { return shape_; }
    template <typename Params> void set_quantization_params(const Params &params) {
        params_.reset(new Params(params));
    }
    const QuantizationParams &get_quantization_params() const { return *params_; }

  protected:
    virtual void *read(uint32_t index) const { return (void *)(data_ + index * unit_); }
    virtual void *write(uint32_t index) { return (void *)(data_ + index * unit_); }
    virtual size_t _get_readable_block(const void *&, uint16_t, uint32_t) const { return 0; }

  private:
    friend class Tensor;
    TensorShape shape_;
    size_t unit_;
    const char *data_;
    std::unique_ptr<QuantizationParams> params_;
};

class Tensor {
  public:
    Tensor(RomTensor *tensor) : tensor_(tensor) {}
    RomTensor *operator->() { return tensor_.get(); }
    int8_t operator()(uint16_t row, uint16_t column) const {
        // Like the real one, which takes the writing path even for a const Tensor.
        return *(int8_t *)tensor_->write(row * tensor_->get_shape()[1] + column);
    }

  private:
    std::unique_ptr<RomTensor> tensor_;
};

} // namespace uTensor
