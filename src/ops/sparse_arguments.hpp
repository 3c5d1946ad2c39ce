// Layouts and sparse tensors, as every operation that takes them reads them.
#pragma once

#include <string>

#include "layout/layout.hpp"
#include "ops/call.hpp"
#include "ops/tuning_key.hpp"

namespace kops::ops {

/// Refuses NULL, and adds the layout to the signature.
const kops_layout& read_layout(Call& call, const kops_layout* given);

/// On the call's device; but a dry run copies nothing, and gets the host's.
const LayoutPlan& layout_plan(Call& call, const kops_layout& layout);

/// As "layout [4, 8, 8] of block size 16", for messages.
std::string describe(const kops_layout& layout);

/// A shape of at most four axes, with those that were left out put back as ones.
Dims four_axes(const Tensor& tensor, const char* meaning);

/// The heads that a sparse tensor holds, after checking its shape against the layout. A shared
/// layout that keeps no block cannot tell, and gives `otherwise`.
std::int64_t count_sparse_heads(const Tensor& sparse, const kops_layout& layout,
                                std::int64_t otherwise);

void describe_layout(const LayoutPlan& plan, const LayoutWalk& walk, TuningKey& key);

}  // namespace kops::ops
