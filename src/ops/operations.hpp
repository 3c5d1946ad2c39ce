// Each operation validates its arguments, builds its Problem and dispatches it. They throw Error.
#pragma once

#include <kops/kops.h>

#include <cstdint>

namespace kops::ops {

void matmul(const DLTensor* a_given, const DLTensor* b_given, const DLTensor* out_given,
            const kops_matmul_opts& opts, const kops_exec& exec);

void add(const DLTensor* x_given, const DLTensor* y_given, const DLTensor* out_given,
         const kops_exec& exec);

void softmax(const DLTensor* x_given, const DLTensor* out_given, const kops_softmax_opts& opts,
             const kops_exec& exec);

void softmax_backward(const DLTensor* dout_given, const DLTensor* out_given,
                      const DLTensor* dx_given, const kops_softmax_opts& opts,
                      const kops_exec& exec);

kops_layout* create_layout(const DLTensor* grid_given, std::int64_t block_size);
void prepare_layout(const kops_layout& layout, const DLDevice& place);

/// In the order in which the names give the sparse tensor: out, a, b.
enum class SparseProduct : std::uint8_t { sdd, dsd, dds };

struct SparseProductTensors {
  const DLTensor *a, *b;
  const kops_layout* layout;
  const DLTensor* out;
};

void sparse_matmul(SparseProduct kind, const SparseProductTensors& given,
                   const kops_sparse_matmul_opts& opts, const kops_exec& exec);

void sparse_softmax(const DLTensor* x_given, const kops_layout* layout_given,
                    const DLTensor* out_given, const kops_sparse_softmax_opts& opts,
                    const kops_exec& exec);

void sparse_softmax_backward(const DLTensor* dout_given, const DLTensor* out_given,
                             const kops_layout* layout_given, const DLTensor* dx_given,
                             const kops_sparse_softmax_opts& opts, const kops_exec& exec);

struct AttentionTensors {
  const DLTensor *q, *k, *v, *out, *lse;
};

void attention(const AttentionTensors& given, const kops_attention_opts& opts,
               const kops_exec& exec);

struct GradientTensors {
  const DLTensor *dout, *dlse, *dq, *dk, *dv, *dbias, *dsinks;
};

void attention_backward(const AttentionTensors& given, const GradientTensors& gradients,
                        const kops_attention_opts& opts, const kops_exec& exec);

void merge_attention(const DLTensor* const* outs, const DLTensor* const* lses, size_t count,
                     const DLTensor* out_given, const DLTensor* lse_given, const kops_exec& exec);

struct AppendTensors {
  const DLTensor *k, *v, *cache_lens, *k_cache, *v_cache;
};

void append_kv(const AppendTensors& given, const kops_append_kv_opts& opts, const kops_exec& exec);

}  // namespace kops::ops
