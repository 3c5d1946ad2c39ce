// Every CPU kernel. device.cpp lists them in order of preference.
#pragma once

#include "core/kernel.hpp"

namespace kops::cpu {

extern const Kernel<MatmulProblem> kFewRowsMatmul;
extern const Kernel<MatmulProblem> kBlockedMatmul;
extern const Kernel<AddProblem> kTiledAdd;
extern const Kernel<SoftmaxProblem> kPipelinedSoftmax;
extern const Kernel<SoftmaxProblem> kOnlineSoftmax;
extern const Kernel<SoftmaxBackwardProblem> kTiledSoftmaxBackward;
extern const Kernel<AttentionProblem> kDecodeAttention;
extern const Kernel<AttentionProblem> kFlashAttention;
extern const Kernel<AttentionBackwardProblem> kFlashAttentionBackward;
extern const Kernel<MergeProblem> kMergeRows;
extern const Kernel<AppendProblem> kAppendRows;
extern const Kernel<SddProblem> kPanelSdd;
extern const Kernel<DsdProblem> kPanelDsd;
extern const Kernel<SparseSoftmaxProblem> kStripSoftmax;
extern const Kernel<SparseSoftmaxBackwardProblem> kStripSoftmaxBackward;

}  // namespace kops::cpu
