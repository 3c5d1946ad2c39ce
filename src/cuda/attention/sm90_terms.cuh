// What the scored variant of the Hopper attention kernel adds: softcap, bias, mask and dropout,
// each a pass over one warp's block of scores behind a uniform branch.
#pragma once

#include "cuda/attention/score_terms.cuh"
#include "cuda/attention/sm90_staging.cuh"
#include "cuda/ptx/math.cuh"

namespace kops::cuda::sm90 {

template <class T, int kKeys>
struct BlockTerms {
  const Arguments& args;
  const HeadTerms& head;
  /// Of the warp's row 0 and the block's column 0, within the sequence.
  int query, key;
  std::byte* buffer;

  /// Starts loading what apply() will read.
  __device__ __forceinline__ void prefetch() const {
    __syncwarp();  // every lane has read the last block
    with_bias([](const auto& bias) { bias.start(); });
    if (args.problem.mask && !args.terms.mask_follows_bias) mask().start();
  }

  /// Turns q.k into scores, in the units of Arguments::scale.
  __device__ __forceinline__ void apply(Accumulator<kKeys>& scores) const {
    const TermPlan& plan = args.terms;
    if (plan.has_softcap) {
      scores.for_each([&](float& value, int, int) { value = ptx::tanh(value * plan.into_cap); });
    }
    finish_staging();
    with_bias([&](const auto& bias) {
      bias.visit(scores, [&](float& value, auto element) {
        value = fmaf(value, plan.before_bias, static_cast<float>(element));
      });
    });
    if (args.problem.mask) apply_mask(scores);
  }

  /// Zeroes the dropped weights. The survivors are scaled with the result.
  __device__ __forceinline__ void drop(Accumulator<kKeys>& weights) const {
    if (!args.problem.dropout) return;
    const DropoutHead dropout = head.dropout;
    ScoreTile<false>{query, key}.for_each(weights, [&](float& weight, int i, int j) {
      if (!dropout.keeps(dropout.row(i), j)) weight = 0;
    });
  }

 private:
  template <class Function>
  __device__ __forceinline__ void with_bias(const Function& function) const {
    const Strided<4>& bias = args.problem.bias;
    if (!bias) return;
    if (bias.dtype == DType::f32) {
      function(StagedBlock<float, kKeys>{bias, head.bias, query, key, buffer});
    } else {
      function(StagedBlock<T, kKeys>{bias, head.bias, query, key, buffer});
    }
  }

  [[nodiscard]] __device__ StagedBlock<std::uint8_t, kKeys> mask() const {
    return {args.problem.mask, head.mask, query, key, buffer + args.terms.mask_offset};
  }

  __device__ __forceinline__ void apply_mask(Accumulator<kKeys>& scores) const {
    if (args.terms.mask_follows_bias) {
      __syncwarp();
      mask().start();
      finish_staging();
    }
    if (mask().is_one_true_row()) return;
    mask().visit(scores, [](float& value, std::uint8_t keep) {
      if (keep == 0) value = -kInfinity<float>;
    });
  }
};

}  // namespace kops::cuda::sm90
