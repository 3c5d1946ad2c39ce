#pragma once

#include <cstdint>

#include "cpu/scratch.hpp"
#include "cpu/simd/primitives.hpp"

namespace kops::cpu {

/// The running maxima and sums of several softmaxes whose logits arrive a tile at a time, one
/// softmax for each row or for each column. A NaN logit makes its sum NaN; with only -inf the sum
/// stays zero.
template <class T>
class OnlineSoftmax {
 public:
  OnlineSoftmax(Per per, std::int64_t capacity, Scratch& scratch);

  /// Starts `count` softmaxes afresh.
  void reset(std::int64_t count);

  /// Turns logits into weights exp(logit - shift), and adds those to the sums. Returns whether any
  /// earlier weight has gone stale, and so must be multiplied by its entry of corrections().
  /// The tile may leave out the softmaxes before `first`, a whole number of vectors, and the last.
  bool absorb(Tile<T> logits, std::int64_t first = 0);

  /// Turns logits that were absorbed before into weights under the final shifts.
  void weigh(Tile<T> logits) const;

  /// The largest logit so far, or zero in place of -inf.
  [[nodiscard]] T shift(std::int64_t index) const { return shifts_[index]; }
  [[nodiscard]] double sum(std::int64_t index) const { return sums_[index]; }
  [[nodiscard]] const T* corrections() const { return corrections_; }

 private:
  Per per_;
  T *maxima_, *shifts_, *corrections_, *tile_sums_;
  /// In double, since a softmax may span a million tiles.
  double* sums_;
};

}  // namespace kops::cpu
