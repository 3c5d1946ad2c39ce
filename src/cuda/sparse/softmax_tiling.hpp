// The host's choices for the resident sparse softmax kernels. softmax_pieces.cuh explains the
// words.
#pragma once

#include <initializer_list>
#include <vector>

#include "core/device.hpp"
#include "core/layout_plan.hpp"
#include "core/strided.hpp"

namespace kops::cuda::sparse_softmax {

constexpr int kMaxThreads = 256;

/// A sparse tensor that reject() has passed. Narrow strides keep its addressing short.
struct Blocks {
  std::byte* data;
  std::int64_t batch_bytes;
  unsigned block_bytes, row_bytes;

  explicit Blocks(const Strided<4>& tensor);
};

/// What the tiling depends on.
struct Work {
  std::int64_t batch, heads;
  const LayoutPlan& layout;
  DType dtype;
  /// The shared memory that a thread needs for each vector that it holds.
  int slots = 1, words = 0;
  /// Whether dense terms are read.
  bool terms = false;
};

/// It can be passed to a kernel.
struct Tiling {
  BlockLines lines;
  unsigned matrices, heads;
  /// In each matrix.
  unsigned spans;
  /// Whether neighbouring thread blocks take the same span of different matrices.
  bool matrices_first;
  /// The vectors that a thread holds, and the shared memory that they take.
  int depth, slots, words;
  /// log2 of the threads, of the block size, and of the vectors in a row of a stored block.
  int thread_shift, block_shift, row_shift;

  Tiling(const Work& work, const Config& config);

  [[nodiscard]] std::size_t shared_bytes() const;
};

/// `tensors` are the sparse ones.
const char* reject(const Work& work, double scale,
                   std::initializer_list<const Strided<4>*> tensors);

std::vector<Config> configs(const Work& work, const Device& device);

}  // namespace kops::cuda::sparse_softmax
