// Which kernels a GPU can run, given the code that a build of the library holds.
#pragma once

#include <optional>
#include <string>

#include "core/device.hpp"
#include "core/text.hpp"

namespace kops::cuda {

/// Compute capabilities are written as 80 for 8.0.
struct GpuCode {
  static constexpr int kAmpere = 80;
  static constexpr int kHopper = 90;

  /// The oldest capability before Ampere that has code, or 0. Its PTX serves all later GPUs.
  int plain_from = 0;
  /// Likewise from Ampere on.
  int ampere_from = 0;
  /// Whether there is sm_90a machine code, which no other GPU can run and which has no PTX.
  bool hopper = false;

  [[nodiscard]] constexpr bool has_kernels_of(Family family) const {
    return hopper || family == Family::plain_gpu || (family == Family::ampere && ampere_from != 0);
  }

  /// Empty for a GPU that can run none of the code. With `only_ptx`, the driver ignores machine
  /// code.
  [[nodiscard]] constexpr std::optional<Family> family_of(int capability, bool only_ptx) const {
    if (hopper && capability == kHopper && !only_ptx) return Family::hopper;
    if (ampere_from != 0 && capability >= ampere_from) return Family::ampere;
    if (plain_from != 0 && capability >= plain_from) return Family::plain_gpu;
    return std::nullopt;
  }

  /// The capabilities that have a family, as in "7.5 or later".
  [[nodiscard]] std::string served() const {
    const int oldest = plain_from != 0 ? plain_from : ampere_from;
    if (oldest == 0) return "9.0";
    const char* also = hopper && oldest > kHopper ? "9.0, or " : "";
    return concat(also, oldest / 10, ".", oldest % 10, " or later");
  }
};

/// The family of a GPU in a build that has code for all of them.
constexpr Family natural_family(int capability) {
  if (capability == GpuCode::kHopper) return Family::hopper;
  return capability >= GpuCode::kAmpere ? Family::ampere : Family::plain_gpu;
}

}  // namespace kops::cuda
