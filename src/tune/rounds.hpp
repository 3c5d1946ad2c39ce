// Finds the fastest candidate from noisy timings.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <span>

namespace kops::tune {

/// Calls `seconds_of` on the entrants in turns, and gives the winner. The first entrant is the
/// default, which wins a tie. A lone one is not timed. The first rounds may exceed `budget`.
std::size_t fastest_of(std::span<const std::size_t> entrants, std::chrono::milliseconds budget,
                       const std::function<double(std::size_t)>& seconds_of);

}  // namespace kops::tune
