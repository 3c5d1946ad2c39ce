// Seeded random combinations of options, shapes and strides.
#pragma once

#include "calls/attention_backward.hpp"

namespace kops_test {

enum class Paging : std::uint8_t { never, allowed };

/// 16-bit types and aligned rows, with the options that cost the fast kernels least.
AttentionSpec random_fast_attention(Random& random);
/// 16-bit types and aligned rows, with any option.
AttentionSpec random_tensor_core_attention(Random& random, Paging paging);
/// Any type, head size, layout and option.
AttentionSpec random_attention(Random& random, Paging paging);

/// Adds a pattern of any block size and density, shared or per head.
AttentionSpec with_random_pattern(AttentionSpec spec, Random& random);
/// Draws what the backward pass adds to `forward`.
BackwardSpec random_backward(const AttentionSpec& forward, Random& random,
                             const std::function<Layout(Random&)>& random_layout);

/// A layout that keeps rows contiguous and aligned.
Layout random_aligned_layout(Random& random);

}  // namespace kops_test
