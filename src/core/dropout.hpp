// Which attention probabilities are dropped: a pure function of the seed and (b, h, i, j), the same
// on every kernel and device. Saved seeds rely on it, so it never changes.
//
// Each query row gets a 32-bit start, from which its keys count in steps of the golden ratio; a
// multiply-xorshift mixer turns the count into the draw. That is cheap in any register layout,
// where a block generator such as Philox would tie the result to one.
#pragma once

#include <cstdint>

#include "core/strided.hpp"

namespace kops {

/// One head of one sequence.
class DropoutHead {
 public:
  KOPS_HOST_DEVICE DropoutHead(std::uint64_t seed, std::int64_t b, std::int64_t h,
                               std::uint32_t threshold)
      : threshold_(threshold) {
    const std::uint64_t key = mix64(mix64(mix64(seed) + b) + h);
    low_ = static_cast<std::uint32_t>(key);
    high_ = static_cast<std::uint32_t>(key >> 32);
  }

  /// What keeps() needs of query `i`.
  [[nodiscard]] KOPS_HOST_DEVICE std::uint32_t row(std::int64_t i) const {
    const std::uint32_t mixed = mix32(static_cast<std::uint32_t>(i) + low_);
    return mixed ^ (mixed >> 16) ^ high_;
  }

  [[nodiscard]] KOPS_HOST_DEVICE bool keeps(std::uint32_t row, std::int64_t j) const {
    return mix32(row + static_cast<std::uint32_t>(j) * 0x9e3779b9U) >= threshold_;
  }

 private:
  /// SplitMix64's step.
  KOPS_HOST_DEVICE static std::uint64_t mix64(std::uint64_t x) {
    x += 0x9e3779b97f4a7c15U;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
  }

  /// Wellons's lowbias32 constants. Its high bits, which decide a comparison, are fully mixed.
  KOPS_HOST_DEVICE static std::uint32_t mix32(std::uint32_t x) {
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    return (x ^ (x >> 15)) * 0x846ca68bU;
  }

  std::uint32_t threshold_, low_, high_;
};

struct Dropout {
  /// floor(p * 2^32): a smaller draw is dropped. Zero for no dropout.
  std::uint32_t threshold = 0;
  /// 1 / (1 - p).
  double survivor_scale = 1;
  std::uint64_t seed = 0;
  /// When present, it holds the seed instead.
  Strided<1> seed_tensor;

  KOPS_HOST_DEVICE explicit operator bool() const { return threshold != 0; }

  [[nodiscard]] KOPS_HOST_DEVICE DropoutHead head(std::int64_t b, std::int64_t h) const {
    const auto value = seed_tensor ? load_index(seed_tensor.data, DType::i64) : seed;
    return {value, b, h, threshold};
  }
};

}  // namespace kops
