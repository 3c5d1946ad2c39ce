#pragma once

#include <cstdint>
#include <functional>

namespace kops_test {

/// Calls body(begin, end) over pieces of [0, count), on several threads when that pays.
/// `item_cost` is roughly the arithmetic operations of one item.
void parallel_for(std::int64_t count, std::int64_t item_cost,
                  const std::function<void(std::int64_t, std::int64_t)>& body);

}  // namespace kops_test
