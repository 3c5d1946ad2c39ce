// The choices that make up one case of the property tests.
#pragma once

#include "calls/pattern.hpp"
#include "calls/sequences.hpp"
#include "support/call.hpp"

namespace kops_test {

/// Half of all draws make only the usual choices, which suit the GPU's fast kernels. A quarter make
/// an odd one here and there, which such a kernel must notice, and the rest make mostly odd ones.
class Draw : public Random {
 public:
  explicit Draw(std::uint64_t seed);

  /// Whether the next choice is to be an odd one.
  bool odd();

  /// Sizes from 1 up to `largest`, shrunk until `nanoseconds`, a rough estimate of the time that
  /// checking them takes, is within this case's allowance. A few cases have a large one.
  Shape sizes(const Shape& largest, const std::function<std::int64_t(const Shape&)>& nanoseconds);
  /// About `size`: often at or beside the edge of a tile, and now and then zero.
  std::int64_t extent(std::int64_t size);
  /// Likewise, but usually a multiple of `unit`.
  std::int64_t extent(std::int64_t size, std::int64_t unit);

  /// Usually a 16-bit one.
  Type tensor_core_type();

  /// Usually with contiguous, aligned rows.
  Layout output_layout();
  /// It may also repeat along an axis.
  Layout input_layout();
  /// For heads of tokens. Unused rows hold NaN, so they cannot share memory with the others.
  Layout token_layout(const Sequences& sequences);

  /// A shape that broadcasts to `shape`.
  Shape broadcasting(Shape shape);
  /// Optional terms that broadcast to `shape`.
  std::optional<Operand> bias(const Shape& shape, Type type);
  std::optional<Operand> mask(const Shape& shape);

  /// `count` sequences of up to `rows` rows, batched or packed.
  Sequences sequences(std::int64_t count, std::int64_t rows);
  std::int64_t block_size();
  /// Shared by the heads or not, regular or not.
  Pattern pattern(std::int64_t block_size, std::int64_t heads, Shape grid);

 private:
  double oddness_;
  std::int64_t allowance_;
};

/// Sets about a quarter of the elements to -inf, as a mask that is given as a bias does.
void hide_some(const Array& logits, std::uint64_t seed);

}  // namespace kops_test
