// Runs a program in ExecuTorch's own runtime on a fixed input, and writes its first output.
// usage: run_pte PROGRAM [DATA]
#include <cstdio>
#include <executorch/extension/module/module.h>

using namespace executorch;

int main(int argc, char **argv)
{
    extension::Module module(argv[1], std::vector<std::string>(argv + 2, argv + argc));
    auto meta = module.method_meta("forward");
    if (!meta.ok()) {
        return 1;
    }
    auto info = meta->input_tensor_meta(0).get();
    std::vector<int32_t> sizes(info.sizes().begin(), info.sizes().end());
    std::vector<uint8_t> order(info.dim_order().begin(), info.dim_order().end());
    std::vector<float> values(info.nbytes() / sizeof(float));
    for (size_t i = 0; i < values.size(); i++) {
        values[i] = float(i * 37 % 101) / 25 - 2;
    }
    aten::TensorImpl input(info.scalar_type(), sizes.size(), sizes.data(), values.data(),
                           order.data());
    auto outputs = module.forward(runtime::EValue(aten::Tensor(&input)));
    if (!outputs.ok()) {
        return 1;
    }
    auto output = outputs->at(0).toTensor();
    return fwrite(output.const_data_ptr(), output.nbytes(), 1, stdout) == 1 ? 0 : 1;
}
