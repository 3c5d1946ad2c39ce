// A column-major copy of a row-major `b` of 16-bit values. A strip of 16 such columns is gathered
// in runs of 32 bytes, which L2 serves at under half its rate, so the copy soon pays.
#pragma once

#include <cstddef>

#include "core/device.hpp"
#include "core/sparse_matmul_problem.hpp"

namespace kops::cuda::sdd {

std::size_t transposed_b_bytes(const SddProblem& problem);

/// Starts the copy, and returns it as the same [batch, head, k, column] array. Zeros pad its
/// columns to whole vectors.
Strided<4> transpose_b(const SddProblem& problem, std::byte* target, const Device& device);

}  // namespace kops::cuda::sdd
