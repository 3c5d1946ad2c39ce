#pragma once

#include "core/strided.hpp"

namespace kops {

/// lse = log(sum exp(part.lse)) and out = sum exp(part.lse - lse) * part.out, in f32 (f64 for an
/// f64 lse). A part whose lse is -inf adds nothing, even if its out is NaN; a row of only such
/// parts gives zeros and -inf. Each part's out has a float type of its own. `out` and `lse` may
/// each be the same view as a part's. There is always a row, but `channels` may be zero.
struct MergeProblem {
  static constexpr int kMaxParts = KOPS_MAX_MERGE_PARTS;

  struct Part {
    /// [entry, row, head, channel]
    Strided<4> out;
    /// [entry, head, row]
    Strided<3> lse;
  };

  std::int64_t entries = 0, rows = 0, heads = 0, channels = 0;
  int part_count = 0;
  std::array<Part, kMaxParts> parts;
  Strided<4> out;
  /// May be absent.
  Strided<3> lse;

  auto outputs() { return std::array{&out.data, &lse.data}; }
};

}  // namespace kops
