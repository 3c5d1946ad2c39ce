// Every CUDA kernel, in order of preference. Each is defined in the file of its name.
#include "cuda/kernels.hpp"

#include <array>

namespace kops::cuda {

extern const Kernel<MatmulProblem> kMatmulSm90Skinny, kMatmulSm90Wgmma, kMatmulCublaslt,
    kMatmulCublasltStaged, kMatmulSm80Mma, kMatmulGeneric;
extern const Kernel<AddProblem> kAddVector, kAddGeneric;
extern const Kernel<SoftmaxProblem> kSoftmaxPacked, kSoftmaxResident, kSoftmaxTwoPass,
    kSoftmaxGeneric;
extern const Kernel<SoftmaxBackwardProblem> kSoftmaxBackwardResident, kSoftmaxBackwardTwoPass,
    kSoftmaxBackwardGeneric;
extern const Kernel<AttentionProblem> kAttentionSm80Decode, kAttentionSm80Split,
    kAttentionSm90Wgmma, kAttentionSm80Mma, kAttentionSm90Gather, kAttentionSm80Gather,
    kAttentionGeneric;
extern const Kernel<AttentionBackwardProblem> kAttentionBackwardSm90Wgmma,
    kAttentionBackwardSm80Mma, kAttentionBackwardSm90Gather, kAttentionBackwardSm80Gather,
    kAttentionBackwardGeneric;
extern const Kernel<MergeProblem> kMergeRows;
extern const Kernel<AppendProblem> kAppendRows;
extern const Kernel<SddProblem> kSddSm90Wgmma, kSddSm80Mma, kSddGeneric;
extern const Kernel<DsdProblem> kDsdSm90Wgmma, kDsdSm80Mma, kDsdGeneric;
extern const Kernel<SparseSoftmaxProblem> kSparseSoftmaxResident, kSparseSoftmaxGeneric;
extern const Kernel<SparseSoftmaxBackwardProblem> kSparseSoftmaxBackwardResident,
    kSparseSoftmaxBackwardGeneric;

const KernelTables& kernel_tables() {
  static constexpr std::array kMatmul{&kMatmulSm90Skinny,     &kMatmulSm90Wgmma, &kMatmulCublaslt,
                                      &kMatmulCublasltStaged, &kMatmulSm80Mma,   &kMatmulGeneric};
  static constexpr std::array kAdd{&kAddVector, &kAddGeneric};
  static constexpr std::array kSoftmax{&kSoftmaxPacked, &kSoftmaxResident, &kSoftmaxTwoPass,
                                       &kSoftmaxGeneric};
  static constexpr std::array kSoftmaxBackward{&kSoftmaxBackwardResident, &kSoftmaxBackwardTwoPass,
                                               &kSoftmaxBackwardGeneric};
  static constexpr std::array kAttention{
      &kAttentionSm80Decode, &kAttentionSm80Split,  &kAttentionSm90Wgmma, &kAttentionSm80Mma,
      &kAttentionSm90Gather, &kAttentionSm80Gather, &kAttentionGeneric};
  static constexpr std::array kBackward{&kAttentionBackwardSm90Wgmma, &kAttentionBackwardSm80Mma,
                                        &kAttentionBackwardSm90Gather,
                                        &kAttentionBackwardSm80Gather, &kAttentionBackwardGeneric};
  static constexpr std::array kMerge{&kMergeRows};
  static constexpr std::array kAppend{&kAppendRows};
  static constexpr std::array kSdd{&kSddSm90Wgmma, &kSddSm80Mma, &kSddGeneric};
  static constexpr std::array kDsd{&kDsdSm90Wgmma, &kDsdSm80Mma, &kDsdGeneric};
  static constexpr std::array kSparseSoftmax{&kSparseSoftmaxResident, &kSparseSoftmaxGeneric};
  static constexpr std::array kSparseSoftmaxBackward{&kSparseSoftmaxBackwardResident,
                                                     &kSparseSoftmaxBackwardGeneric};
  static constexpr KernelTables kTables{kMatmul,
                                        kAdd,
                                        kSoftmax,
                                        kAttention,
                                        kBackward,
                                        kMerge,
                                        kAppend,
                                        kSdd,
                                        kDsd,
                                        kSparseSoftmax,
                                        kSparseSoftmaxBackward,
                                        kSoftmaxBackward};
  return kTables;
}

}  // namespace kops::cuda
