// Spells a problem as a cache key: what may change the fastest kernel, and nothing else.
// A change of spelling orphans stored entries, so words are only ever added, for new features.
#pragma once

#include <bit>
#include <cstdlib>
#include <string>

#include "core/strided.hpp"
#include "core/text.hpp"
#include "tune/search.hpp"

namespace kops::ops {

class TuningKey {
 public:
  explicit TuningKey(tune::Sizes sizes) : sizes_(sizes) {}

  template <class Value>
  TuningKey& exact(const char* name, const Value& value) {
    text_ += concat(" ", name, "=", value);
    return *this;
  }

  TuningKey& size(const char* name, std::int64_t value) {
    return exact(name, sizes_ == tune::Sizes::bucketed ? bucket(value) : value);
  }

  TuningKey& feature(const char* name, bool present) {
    if (present) text_ += concat(" ", name);
    return *this;
  }

  /// As "f16/sc/16": the type; each axis as contiguous, strided or broadcast; the alignment.
  /// `outer_strides` is the bitwise or of the strides of the loops around the array.
  template <int Rank>
  TuningKey& operand(const char* name, const Strided<Rank>& array, std::int64_t outer_strides = 0) {
    if (!array) return *this;
    std::string axes;
    std::int64_t stride_bits = outer_strides;
    for (const std::int64_t stride : array.stride) {
      if (stride == 1) {
        axes += 'c';
        continue;
      }
      axes += stride == 0 ? 'b' : 's';
      stride_bits |= std::abs(stride);
    }
    const int alignment = common_alignment(16, array.data, stride_bits * size_of(array.dtype));
    return exact(name, concat(array.dtype, "/", axes, "/", alignment));
  }

  template <int Rank, int Operands>
  TuningKey& operand(const char* name, const Strided<Rank>& array, const LoopNest<Operands>& nest,
                     int index) {
    std::int64_t stride_bits = 0;
    for (int axis = 0; axis < nest.rank; ++axis) {
      stride_bits |= std::abs(nest.stride[axis][index]);
    }
    return operand(name, array, stride_bits);
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  /// Rounds up to 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on.
  static std::int64_t bucket(std::int64_t value) {
    if (value <= 4) return value;
    const auto power = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(value)));
    return value <= power / 4 * 3 ? power / 4 * 3 : power;
  }

  tune::Sizes sizes_;
  std::string text_;
};

}  // namespace kops::ops
