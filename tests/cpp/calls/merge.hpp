#pragma once

#include "support/call.hpp"

namespace kops_test {

struct MergeTensors {
  std::vector<Array> outs, lses;
  Array out, lse;
};

/// About one row in four of each part is empty: its lse is -inf and its out is NaN.
struct MergeSpec {
  /// Of each out.
  Shape shape{2, 5, 3, 64};
  std::vector<Type> part_types{Type::f16, Type::f16};
  Type type = Type::f16;
  Type lse_type = Type::f32;
  bool lse = true;
  /// The part whose tensors receive the results.
  std::optional<std::size_t> in_place;
  /// Each lse lies within `lse_spread` of `lse_centre`.
  double lse_centre = 3, lse_spread = 2;
  Layout part_layout, out_layout, lse_layout;
  std::uint64_t seed = 0;
};

std::function<kops_status(const kops_exec*)> merge_invoker(const MergeTensors& tensors);

Call prepare(Device device, const MergeSpec& spec);

}  // namespace kops_test
