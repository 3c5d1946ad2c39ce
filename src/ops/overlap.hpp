// Refuses outputs that overlap. Interleaved views of one buffer are told apart from true overlaps
// by an exact search with a work limit; what that cannot settle is accepted.
#pragma once

#include <initializer_list>

#include "core/tensor.hpp"

namespace kops::ops {

/// `output` must not overlap itself, any of `others`, or any of `in_place` that is not the very
/// same view. Absent tensors pass.
void expect_no_overlap(const Tensor& output, std::initializer_list<const Tensor*> others,
                       std::initializer_list<const Tensor*> in_place = {});

/// For a call that brings its own workspace.
void expect_outside_workspace(const Tensor& tensor, const kops_exec& exec);

}  // namespace kops::ops
