// The tensors that hold and locate the tokens of some Sequences.
#pragma once

#include "calls/sequences.hpp"
#include "support/array.hpp"

namespace kops_test {

/// For each sequence, the row of each of its tokens. Rows count through all entries or pages.
using TokenRows = std::vector<Shape>;

Shape token_shape(const Sequences& sequences, std::int64_t heads, std::int64_t channels);
/// The shape of the lse that goes with an `out` of this shape.
Shape lse_shape(const Shape& out);

/// Left out when `values` is.
Array make_indices(Device device, Type type, const std::optional<Shape>& values,
                   const Layout& layout);
/// Left out unless the sequences are paged.
Array make_page_table(Device device, Type type, const Sequences& sequences, const Layout& layout);

TokenRows locate_tokens(const Sequences& sequences, const Array& page_table);
/// For each row of a tensor of `shape`, whether it holds a token.
std::vector<bool> used_rows(const Shape& shape, const TokenRows& tokens);
void fill_unused_rows(const Array& tensor, const TokenRows& tokens, double value);

}  // namespace kops_test
