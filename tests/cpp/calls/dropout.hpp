// The tests' own statement of which probabilities dropout keeps.
#pragma once

#include <cstdint>

namespace kops_test {

/// The draw of key `j` for query `i` of head `h` in sequence `b`.
std::uint32_t dropout_draw(std::uint64_t seed, std::int64_t b, std::int64_t h, std::int64_t i,
                           std::int64_t j);

/// What multiplies a probability with that draw: zero, or 1 / (1 - chance).
double dropout_factor(double chance, std::uint32_t draw);

}  // namespace kops_test
