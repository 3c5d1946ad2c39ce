#pragma once

#include "calls/attention.hpp"

namespace kops_test {

/// The forward's `out` and `lse` are inputs here.
struct BackwardTensors {
  AttentionTensors forward;
  Array dout, dlse, dq, dk, dv, dbias, dsinks;
};

struct BackwardSpec {
  /// Its `fast` asks that Hopper's own kernel come first in the backward pass.
  AttentionSpec forward;
  bool dlse = false;
  /// Whether to ask for the gradients of a bias and of sinks that are there.
  bool optional_gradients = true;
  /// By default that of the bias.
  std::optional<Type> dbias_type;
  Layout dout_layout, dlse_layout, dq_layout, dk_layout, dv_layout, dbias_layout;
  /// dq, dk and dv are slices of one tensor, along its heads.
  bool fused_gradients = false;
  /// Takes `out` and `lse` from kops_attention, and not from the reference.
  bool after_library_forward = false;
  /// Changes the inputs' values before the backward reference sees them.
  std::function<void(const BackwardTensors&)> edit;
};

inline BackwardSpec backward_of(const AttentionSpec& forward) {
  return {forward};
}

Call prepare(Device device, const BackwardSpec& spec);

}  // namespace kops_test
