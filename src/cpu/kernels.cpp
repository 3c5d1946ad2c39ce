// Every CPU kernel, in order of preference.
#include "cpu/kernels.hpp"

namespace kops::cpu {

// Not in an unnamed namespace, where the rows would look for their kernels.
static KernelTables make_tables() {
  KernelTables tables;
  KOPS_ADD_KERNEL(tables, MatmulProblem, kFewRowsMatmul);
  KOPS_ADD_KERNEL(tables, MatmulProblem, kBlockedMatmul);
  KOPS_ADD_KERNEL(tables, AddProblem, kTiledAdd);
  KOPS_ADD_KERNEL(tables, SoftmaxProblem, kPipelinedSoftmax);
  KOPS_ADD_KERNEL(tables, SoftmaxProblem, kOnlineSoftmax);
  KOPS_ADD_KERNEL(tables, SoftmaxBackwardProblem, kTiledSoftmaxBackward);
  KOPS_ADD_KERNEL(tables, AttentionProblem, kDecodeAttention);
  KOPS_ADD_KERNEL(tables, AttentionProblem, kFlashAttention);
  KOPS_ADD_KERNEL(tables, AttentionBackwardProblem, kFlashAttentionBackward);
  KOPS_ADD_KERNEL(tables, MergeProblem, kMergeRows);
  KOPS_ADD_KERNEL(tables, AppendProblem, kAppendRows);
  KOPS_ADD_KERNEL(tables, SddProblem, kPanelSdd);
  KOPS_ADD_KERNEL(tables, DsdProblem, kPanelDsd);
  KOPS_ADD_KERNEL(tables, SparseSoftmaxProblem, kStripSoftmax);
  KOPS_ADD_KERNEL(tables, SparseSoftmaxBackwardProblem, kStripSoftmaxBackward);
  return tables;
}

const KernelTables& kernel_tables() {
  static const auto* tables = new KernelTables(make_tables());  // calls during exit still need it
  return *tables;
}

}  // namespace kops::cpu
