#pragma once

#include "calls/attention.hpp"

namespace kops_test {

struct AttentionResults {
  std::vector<Element> out, lse;
};

AttentionResults attention_reference(const AttentionSpec& spec, const AttentionTensors& tensors);

}  // namespace kops_test
