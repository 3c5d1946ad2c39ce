// What the host prepares and allocates for an online softmax (online_softmax.cuh).
#pragma once

#include <numbers>

namespace kops::cuda {

struct SoftmaxScale {
  /// Positive. A score s has the weight exp2(s * to_log2).
  float to_log2;
  /// A reference beyond this is subtracted before scaling. The fused form keeps the rounding error
  /// of reference * to_log2, which from here on would show in the weights, and later overflow them.
  float huge;

  explicit SoftmaxScale(double scale)
      : to_log2(static_cast<float>(scale * std::numbers::log2e_v<float>)), huge(0x1p9F / to_log2) {}
};

/// A softmax over some of a row's keys: its denominator is sum * exp(reference). The two are kept
/// apart, since a log-sum-exp would round the sum away when scores are huge.
struct alignas(8) PartialSum {
  float reference, sum;
};

}  // namespace kops::cuda
