// The reference gradients of attention.
//
// The exact ones come from q, k, v and the options alone. Where the plain computation is almost
// exact, a gradient may still carry what a fused backward pass cannot avoid: the errors of the
// given `out` and `lse`, which are measured here, and one rounding each of P and dS.
#pragma once

#include "calls/attention_backward.hpp"

namespace kops_test {

struct AttentionGradients {
  std::vector<Element> dq, dk, dv, dbias, dsinks;
};

/// Reads the inputs among `tensors`, and the shapes and types of dbias and dsinks.
AttentionGradients attention_gradients(const AttentionSpec& spec, const BackwardTensors& tensors);

}  // namespace kops_test
