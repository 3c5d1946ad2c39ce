#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "tune/search.hpp"

namespace kops::tune {

/// Races the candidates on the call's real inputs, into scratch outputs, and gives the winner's
/// index. The first candidate is the default: it sets the right answer, and wins a tie.
/// Gives nothing when the scratch memory cannot be had.
std::optional<std::size_t> measure(const Search& search, std::span<const Candidate> candidates);

}  // namespace kops::tune
