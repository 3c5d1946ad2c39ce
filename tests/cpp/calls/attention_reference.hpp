#pragma once

#include "calls/attention.hpp"

namespace kops_test {

/// For each sequence, the row of each of its tokens. Rows count through all entries or pages.
using TokenRows = std::vector<Shape>;

TokenRows locate_tokens(const Sequences& sequences, const Array& page_table);

struct AttentionResults {
  std::vector<Element> out, lse;
};

AttentionResults attention_reference(const AttentionSpec& spec, const AttentionTensors& tensors);

}  // namespace kops_test
