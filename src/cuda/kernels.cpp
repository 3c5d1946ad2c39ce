// Every CUDA kernel, in order of preference. Each is defined in the file of its name.
#include "cuda/kernels.hpp"

#include <array>

namespace kops::cuda {

extern const Kernel<MatmulProblem> kMatmulCublaslt, kMatmulCublasltStaged, kMatmulGeneric;
extern const Kernel<AddProblem> kAddVector, kAddGeneric;
extern const Kernel<SoftmaxProblem> kSoftmaxResident, kSoftmaxGeneric;
extern const Kernel<AttentionProblem> kAttentionSm90Wgmma, kAttentionGeneric;

const KernelTables& kernel_tables() {
  static constexpr std::array kMatmul{&kMatmulCublaslt, &kMatmulCublasltStaged, &kMatmulGeneric};
  static constexpr std::array kAdd{&kAddVector, &kAddGeneric};
  static constexpr std::array kSoftmax{&kSoftmaxResident, &kSoftmaxGeneric};
  static constexpr std::array kAttention{&kAttentionSm90Wgmma, &kAttentionGeneric};
  static constexpr KernelTables kTables{kMatmul, kAdd, kSoftmax, kAttention, {}, {}, {}};
  return kTables;
}

}  // namespace kops::cuda
