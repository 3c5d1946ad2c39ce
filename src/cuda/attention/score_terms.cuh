// The rarer steps from q.k to a score, for every tensor-core attention kernel: softcap, bias, mask,
// ALiBi and dropout. Each is a pass over a register tile behind a uniform branch, and makes no
// call.
#pragma once

#include "core/attention_problem.hpp"
#include "cuda/attention/schedule.hpp"
#include "cuda/element.cuh"
#include "cuda/ptx/math.cuh"
#include "cuda/tile/register_tile.cuh"

namespace kops::cuda {

/// Where a register tile lies among one head's scores. `query` and `key` are those of the warp's
/// row 0 and column 0, counted within the sequence; the tile may reach outside it on any side.
/// With `kKeysAsRows`, the tile is transposed.
template <bool kKeysAsRows>
struct ScoreTile {
  int query, key;

  /// Calls function(value, i, j).
  template <int kColumns, class Function>
  __device__ __forceinline__ void for_each(Accumulator<kColumns>& scores,
                                           const Function& function) const {
    const int row = (kKeysAsRows ? key : query) + row_in_warp(0);
    const int first = (kKeysAsRows ? query : key) + lane_column();
    scores.for_each([&](float& value, int half, int column) {
      if constexpr (kKeysAsRows) {
        function(value, first + column, row + 8 * half);
      } else {
        function(value, row + 8 * half, first + column);
      }
    });
  }
};

/// One head of one sequence. T is the type of q.
template <class T>
struct ScoreTerms {
  const AttentionProblem& problem;
  int sequence, head;
  int q_length, k_length;

  /// q.k becomes scale * q.k, under the softcap if there is one.
  template <int kColumns>
  __device__ __forceinline__ void scale_and_cap(Accumulator<kColumns>& scores) const {
    const auto scale = static_cast<float>(problem.scale);
    if (problem.softcap == 0) {
      scores.for_each([&](float& value, int, int) { value *= scale; });
      return;
    }
    const auto cap = static_cast<float>(problem.softcap);
    const float inner = __fdividef(scale, cap);
    scores.for_each([&](float& value, int, int) { value = cap * ptx::tanh(inner * value); });
  }

  /// Multiplies gradients by the softcap's slope at `capped`, which scale_and_cap() has just given.
  template <int kColumns>
  __device__ __forceinline__ void apply_cap_slope(Accumulator<kColumns>& gradients,
                                                  const Accumulator<kColumns>& capped) const {
    if (problem.softcap == 0) return;
    const float inverse = __fdividef(1, static_cast<float>(problem.softcap));
#pragma unroll
    for (int i = 0; i < kColumns / 2; ++i) {
      const float tanh = capped.values[i] * inverse;
      gradients.values[i] *= 1 - tanh * tanh;
    }
  }

  template <int kColumns, class Tile>
  __device__ __forceinline__ void add_bias(Accumulator<kColumns>& scores, const Tile& tile) const {
    if (!problem.bias) return;
    if (problem.bias.dtype == DType::f32) {
      visit<float>(problem.bias, scores, tile, [](float& value, float bias) { value += bias; });
    } else {
      visit<T>(problem.bias, scores, tile,
               [](float& value, T bias) { value += static_cast<float>(bias); });
    }
  }

  template <int kColumns, class Tile>
  __device__ __forceinline__ void apply_mask(Accumulator<kColumns>& scores,
                                             const Tile& tile) const {
    if (!problem.mask) return;
    visit<std::uint8_t>(problem.mask, scores, tile, [](float& value, std::uint8_t keep) {
      if (keep == 0) value = -kInfinity<float>;
    });
  }

  template <int kColumns, class Tile>
  __device__ __forceinline__ void add_alibi(Accumulator<kColumns>& scores, const Tile& tile) const {
    const Strided<2>& slopes = problem.alibi_slopes;
    if (!slopes) return;
    const float slope = load_float(slopes.at(sequence, head), slopes.dtype);
    const auto position = static_cast<int>(problem.first_position(q_length, k_length));
    tile.for_each(scores, [&](float& value, int i, int j) {
      value -= slope * fabsf(static_cast<float>(position + i - j));
    });
  }

  /// All but the window, in the right order. Outside the sequence the result means nothing.
  template <int kColumns, class Tile>
  __device__ __forceinline__ void add_terms(Accumulator<kColumns>& scores, const Tile& tile) const {
    add_bias(scores, tile);
    add_alibi(scores, tile);
    apply_mask(scores, tile);
  }

  /// Zeroes the dropped entries, and multiplies the others by `factor`. Weights should take a
  /// factor of 1 and be scaled after their product, since 1 / (1 - p) could overflow f16.
  template <int kColumns, class Tile>
  __device__ __forceinline__ void drop(Accumulator<kColumns>& values, const Tile& tile,
                                       float factor) const {
    if (!problem.dropout) return;
    const DropoutHead dropout = problem.dropout.head(sequence, head);
    tile.for_each(values, [&](float& value, int i, int j) {
      value *= dropout.keeps(dropout.row(i), j) ? factor : 0;
    });
  }

 private:
  /// Calls function(value, element); the element is zero outside the sequence.
  template <class Element, int kColumns, class Tile, class Function>
  __device__ __forceinline__ void visit(const Strided<4>& term, Accumulator<kColumns>& scores,
                                        const Tile& tile, const Function& function) const {
    const Element* origin = term.typed_at<Element>(sequence, head);
    if constexpr (requires { tile.visit_quickly(origin, term, scores, function); }) {
      if (tile.visit_quickly(origin, term, scores, function)) return;
    }
    tile.for_each(scores, [&](float& value, int i, int j) {
      const bool inside =
          static_cast<unsigned>(i) < q_length && static_cast<unsigned>(j) < k_length;
      function(value, inside ? __ldg(origin + i * term.stride[2] + j * term.stride[3]) : Element{});
    });
  }
};

}  // namespace kops::cuda
