// Each operation validates its arguments, builds its Problem and dispatches it. They throw Error.
#pragma once

#include <kops/kops.h>

namespace kops::ops {

void matmul(const DLTensor* a_given, const DLTensor* b_given, const DLTensor* out_given,
            const kops_matmul_opts& opts, const kops_exec& exec);

void add(const DLTensor* x_given, const DLTensor* y_given, const DLTensor* out_given,
         const kops_exec& exec);

void softmax(const DLTensor* x_given, const DLTensor* out_given, const kops_softmax_opts& opts,
             const kops_exec& exec);

void attention(const DLTensor* q_given, const DLTensor* k_given, const DLTensor* v_given,
               const DLTensor* out_given, const DLTensor* lse_given,
               const kops_attention_opts& opts, const kops_exec& exec);

}  // namespace kops::ops
