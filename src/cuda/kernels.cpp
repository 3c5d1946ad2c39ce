// Every CUDA kernel, in order of preference, with the first family of GPUs that runs it.
#include "cuda/kernels.hpp"

#include "cuda/built_code.hpp"

namespace kops::cuda {

// A kernel of a family that was not built is never named, so the library links without it.
#define KOPS_ROW(needed, Problem, kernel)                                   \
  if constexpr (kBuiltCode.has_kernels_of(Family::needed)) {                \
    if (family >= Family::needed) KOPS_ADD_KERNEL(tables, Problem, kernel); \
  }

// Not in an unnamed namespace, where the rows would look for their kernels.
static KernelTables make_tables(Family family) {
  KernelTables tables;
  KOPS_ROW(hopper, MatmulProblem, kMatmulSm90Skinny);
  KOPS_ROW(hopper, MatmulProblem, kMatmulSm90Wgmma);
  KOPS_ROW(plain_gpu, MatmulProblem, kMatmulCublaslt);
  KOPS_ROW(plain_gpu, MatmulProblem, kMatmulCublasltStaged);
  KOPS_ROW(ampere, MatmulProblem, kMatmulSm80Mma);
  KOPS_ROW(plain_gpu, MatmulProblem, kMatmulGeneric);

  KOPS_ROW(ampere, AddProblem, kAddVector);
  KOPS_ROW(plain_gpu, AddProblem, kAddGeneric);

  KOPS_ROW(ampere, SoftmaxProblem, kSoftmaxPacked);
  KOPS_ROW(ampere, SoftmaxProblem, kSoftmaxResident);
  KOPS_ROW(ampere, SoftmaxProblem, kSoftmaxTwoPass);
  KOPS_ROW(plain_gpu, SoftmaxProblem, kSoftmaxGeneric);

  KOPS_ROW(ampere, SoftmaxBackwardProblem, kSoftmaxBackwardResident);
  KOPS_ROW(ampere, SoftmaxBackwardProblem, kSoftmaxBackwardTwoPass);
  KOPS_ROW(plain_gpu, SoftmaxBackwardProblem, kSoftmaxBackwardGeneric);

  KOPS_ROW(ampere, AttentionProblem, kAttentionSm80Decode);
  KOPS_ROW(ampere, AttentionProblem, kAttentionSm80Split);
  KOPS_ROW(hopper, AttentionProblem, kAttentionSm90Wgmma);
  KOPS_ROW(ampere, AttentionProblem, kAttentionSm80Mma);
  KOPS_ROW(hopper, AttentionProblem, kAttentionSm90Gather);
  KOPS_ROW(ampere, AttentionProblem, kAttentionSm80Gather);
  KOPS_ROW(plain_gpu, AttentionProblem, kAttentionGeneric);

  KOPS_ROW(hopper, AttentionBackwardProblem, kAttentionBackwardSm90Wgmma);
  KOPS_ROW(ampere, AttentionBackwardProblem, kAttentionBackwardSm80Mma);
  KOPS_ROW(hopper, AttentionBackwardProblem, kAttentionBackwardSm90Gather);
  KOPS_ROW(ampere, AttentionBackwardProblem, kAttentionBackwardSm80Gather);
  KOPS_ROW(plain_gpu, AttentionBackwardProblem, kAttentionBackwardGeneric);

  KOPS_ROW(plain_gpu, MergeProblem, kMergeRows);

  KOPS_ROW(plain_gpu, AppendProblem, kAppendRows);

  KOPS_ROW(hopper, SddProblem, kSddSm90Wgmma);
  KOPS_ROW(ampere, SddProblem, kSddSm80Mma);
  KOPS_ROW(plain_gpu, SddProblem, kSddGeneric);

  KOPS_ROW(hopper, DsdProblem, kDsdSm90Wgmma);
  KOPS_ROW(ampere, DsdProblem, kDsdSm80Mma);
  KOPS_ROW(plain_gpu, DsdProblem, kDsdGeneric);

  KOPS_ROW(ampere, SparseSoftmaxProblem, kSparseSoftmaxResident);
  KOPS_ROW(plain_gpu, SparseSoftmaxProblem, kSparseSoftmaxGeneric);

  KOPS_ROW(ampere, SparseSoftmaxBackwardProblem, kSparseSoftmaxBackwardResident);
  KOPS_ROW(plain_gpu, SparseSoftmaxBackwardProblem, kSparseSoftmaxBackwardGeneric);
  return tables;
}

const KernelTables& kernel_tables(Family family) {
  // Never destroyed: calls during exit still need them.
  static const auto* tables = new std::array{
      make_tables(Family::plain_gpu), make_tables(Family::ampere), make_tables(Family::hopper)};
  return (*tables)[static_cast<int>(family) - static_cast<int>(Family::plain_gpu)];
}

}  // namespace kops::cuda
