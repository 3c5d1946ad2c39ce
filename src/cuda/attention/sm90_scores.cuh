// What happens to a block of scores between its product and its softmax.
// `distance` is p - j for this thread's first row and first column; its second row is 8 further.
#pragma once

#include "cuda/attention/schedule.hpp"
#include "cuda/element.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda::sm90 {

/// Takes slope * |p - j| off the scores. Where p - j has one sign, that is slope * column for each
/// score, with a constant column, and one term for each row, which goes to `offsets`.
template <int kKeys>
__device__ __forceinline__ void add_alibi(Accumulator<kKeys>& scores, float (&offsets)[2],
                                          float slope, int distance, const Window& window) {
  // Under a causal mask the scores on the other side are about to be hidden.
  const bool behind = window.right == 0 || __all_sync(kAllLanes, distance >= kKeys);
  const bool ahead = __all_sync(kAllLanes, distance + 8 <= 0);
  const float distances[2] = {static_cast<float>(distance), static_cast<float>(distance + 8)};
  if (behind || ahead) {
    const float step = behind ? slope : -slope;
    scores.for_each(
        [&](float& value, int, int column) { value += step * static_cast<float>(column); });
    offsets[0] = -step * distances[0];
    offsets[1] = -step * distances[1];
  } else {
    scores.for_each([&](float& value, int half, int column) {
      value -= slope * fabsf(distances[half] - static_cast<float>(column));
    });
  }
}

/// Hides the keys outside the window, and the padding before this thread's column `first_key`.
/// Most blocks that need a mask need it on one side only.
template <int kKeys>
__device__ __forceinline__ void mask_scores(Accumulator<kKeys>& scores, int distance, int first_key,
                                            const Window& window) {
  const int last[2] = {distance + window.right, distance + 8 + window.right};
  if (__any_sync(kAllLanes, last[0] < kKeys)) {
    scores.for_each([&](float& value, int half, int column) {
      if (column > last[half]) value = -kInfinity<float>;
    });
  }
  const int first[2] = {max(distance - window.left, first_key),
                        max(distance + 8 - window.left, first_key)};
  if (__any_sync(kAllLanes, first[1] > 0)) {
    scores.for_each([&](float& value, int half, int column) {
      if (column < first[half]) value = -kInfinity<float>;
    });
  }
}

}  // namespace kops::cuda::sm90
