#pragma once

#include "core/attention_problem.hpp"

namespace kops {

/// The gradients of `forward`, whose `out` and `lse` are inputs here. Keys are never paged. Some
/// gradient has elements, but any extent may be zero, `forward.batch` too.
///
/// With P = exp(score - lse), and dP = dout . v after dropout's mask and scale:
///   delta[i]  = dout[i] . out[i] - dlse[i]
///   dS        = P * (dP - delta), which is dbias before it is summed over broadcast axes
///   dq, dk    = scale * dS * (1 - tanh^2 under a softcap), times k and times q
///   dv        = (P after dropout)' dout
///   dsinks[h] = -sum over b and i of exp(sinks[h] - lse) * delta
/// A row whose lse is -inf has P = 0. Padded rows of batched tensors get zeros, packed rows outside
/// every sequence are untouched, and all of dbias and dsinks is written.
struct AttentionBackwardProblem {
  AttentionProblem forward;
  /// Indexed as out, q, k and v are.
  Strided<4> dout, dq, dk, dv;
  Strided<3> dlse;
  Strided<4> dbias;
  /// Of [sequence, head, i, j]. An axis of 1 is summed over.
  std::array<std::int64_t, 4> dbias_extents{};
  Strided<1> dsinks;
  /// Whether every run must give the same bits.
  bool deterministic = false;

  auto outputs() { return std::array{&dq.data, &dk.data, &dv.data, &dbias.data, &dsinks.data}; }
};

}  // namespace kops
