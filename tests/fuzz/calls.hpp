// A call of each operation, whose arguments fit one another unless they are flawed on purpose.
#pragma once

#include <functional>

#include "arguments.hpp"

namespace kops_fuzz {

struct Call {
  const char* function = nullptr;
  std::function<kops_status(const kops_exec*)> invoke;
};

Call draw_call(Arguments& args);

Call draw_matmul(Arguments& args);
Call draw_add(Arguments& args);
Call draw_softmax(Arguments& args);
Call draw_softmax_backward(Arguments& args);
Call draw_attention(Arguments& args);
Call draw_attention_backward(Arguments& args);
Call draw_merge_attention(Arguments& args);
Call draw_append_kv(Arguments& args);
Call draw_sparse_product(Arguments& args);
Call draw_sparse_softmax(Arguments& args);
Call draw_sparse_softmax_backward(Arguments& args);

// Parts that several operations share. Each draws its arguments at once, so that the order of the
// choices does not depend on the compiler.

DLDataType draw_float(Arguments& args);
/// A shape that broadcasts to `shape`.
Shape draw_broadcast(Arguments& args, Shape shape);
/// These two are mostly NULL.
DLTensor* draw_bias(Arguments& args, const Shape& shape, DLDataType result);
DLTensor* draw_mask(Arguments& args, const Shape& shape);
kops_optional_f64 draw_factor(Arguments& args);
std::int64_t draw_block_size(Arguments& args);
/// `heads` is left out for a shared grid. Null when the grid is too large to plan quickly.
const kops_layout* draw_layout(Arguments& args, std::optional<std::int64_t> heads,
                               std::int64_t rows, std::int64_t columns, std::int64_t block_size);

/// NULL counts as a flaw, since the defaults may not fit the tensors.
template <class Struct>
const Struct* draw_options(Arguments& args, const Struct& fields) {
  return args.flaw() ? nullptr : args.sized(fields);
}

}  // namespace kops_fuzz
