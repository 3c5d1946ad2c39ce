// For each operation, a small call and its right result.
#pragma once

#include <functional>
#include <vector>

#include "info/trial.hpp"

namespace kops::info {

struct Probe {
  const char* operation;
  /// Makes the trial's tensors and calls the operation. Throws what that throws.
  std::function<void(Trial&)> call;
};

/// Works out the right results once, for all types.
std::vector<Probe> make_probes();

}  // namespace kops::info
