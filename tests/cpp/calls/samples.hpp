// Ordinary calls, for tests of what every operation has in common.
#pragma once

#include "calls/matmul.hpp"

namespace kops_test {

/// A call of each operation. Seeds change the values and not the shapes.
std::vector<Call> one_call_of_each(Device device, std::uint64_t seed = 0);
/// The block-sparse ones among those. Each holds the only handle to its layout in `invoke`.
std::vector<Call> one_sparse_call_of_each(Device device, std::uint64_t seed = 0);

/// A product of `rows` rows that has several candidates on either device.
MatmulSpec tunable_matmul(std::int64_t rows = 96);

/// Calls with a candidate that is likely to need a workspace.
std::vector<Call> calls_with_workspace(Device device, std::int64_t size_factor = 1);

}  // namespace kops_test
