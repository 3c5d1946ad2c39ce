// What the skinny kernel's launcher tells it. See sm90_skinny.cu.
#pragma once

#include <cuda.h>

#include "cuda/matmul/quad_epilogue.cuh"
#include "cuda/matmul/sm90_skinny_plan.hpp"

namespace kops::cuda::skinny {

/// One warp for each factor.
constexpr int kProducerWarps = 2;

/// A factor, apart from its TMA map of [batch, run, element].
struct Side {
  DType dtype;
  bool along_depth;
  bool batched;
  int lines;
  /// A step is `step_depth` elements deep, and its `loaded_lines` come in boxes of `box_lines`.
  int step_depth, loaded_lines, box_lines;
};

struct Arguments {
  CUtensorMap wide_map, narrow_map;
  Side wide, narrow;
  // As in Tiling.
  int groups, splits, stages, early_steps;
  /// Each split takes `steps`, and the first `longer_splits` take one more.
  int steps, longer_splits;
  bool wide_rows;
  BatchOffsets batch_strides;
  QuadEpilogue epilogue;
};

}  // namespace kops::cuda::skinny
