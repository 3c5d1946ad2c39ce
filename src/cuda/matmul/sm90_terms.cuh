// Scales, bias, beta and activation for the Hopper matmul, applied to sums in wgmma's layout:
// sum i of lane l is at row l / 4 + 8 * (i / 2 % 2), column 8 * (i / 4) + 2 * (l % 4) + i % 2.
#pragma once

#include "cuda/matmul/epilogue.cuh"
#include "cuda/matmul/sm90_schedule.cuh"
#include "cuda/matmul/sm90_shared.cuh"
#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/registers.cuh"

namespace kops::cuda::gemm {

/// An aligned f16, bf16 or f32, loaded and widened in two steps so that many loads can be in
/// flight.
class PendingFloat {
 public:
  /// Unless `wanted`, nothing is read.
  __device__ void load(const std::byte* data, DType dtype, std::int64_t offset, bool wanted) {
    const bool wide = dtype == DType::f32;
    const std::byte* address = data + offset * (wide ? 4 : 2);
    if (wanted && wide) bits_ = *reinterpret_cast<const std::uint32_t*>(address);
    if (wanted && !wide) bits_ = *reinterpret_cast<const std::uint16_t*>(address);
  }

  [[nodiscard]] __device__ float widen(DType dtype) const {
    if (dtype == DType::f16) return __half2float(__ushort_as_half(bits_));
    return __uint_as_float(dtype == DType::bf16 ? bits_ << 16 : bits_);
  }

 private:
  std::uint32_t bits_ = 0;
};

/// A warp sets vector[i] = factor * source[first + i], as far as `end`. An absent source is ones.
template <int kCount>
__device__ __forceinline__ void fill_vector(float* vector, const Strided<1>& source, int first,
                                            int end, float factor) {
  constexpr int kPerLane = kCount / kWarpSize;
  const int lane = ptx::anchored(static_cast<int>(threadIdx.x)) % kWarpSize;
  PendingFloat values[kPerLane];
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const int index = first + i * kWarpSize + lane;
    values[i].load(source.data, source.dtype, source.offset_of(index), source && index < end);
  }
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    vector[i * kWarpSize + lane] = source ? factor * values[i].widen(source.dtype) : factor;
  }
}

/// A warp asks L2 for a tile's part of a matrix, if its rows are contiguous.
template <Tiling kTiling>
__device__ __forceinline__ void prefetch_matrix(const Strided<2>& matrix, const Arguments& args,
                                                const Tile& tile) {
  constexpr int kLineBytes = 128;
  if (matrix.stride[1] != 1) return;
  const int size = matrix.dtype == DType::f32 ? 4 : 2;
  const int bytes = min(args.n - tile.column, int{kTiling.columns}) * size;
  const int end = min(args.m, tile.row + kTiling.rows);
#pragma unroll 1
  for (int row = tile.row + static_cast<int>(threadIdx.x) % kWarpSize; row < end;
       row += kWarpSize) {
    const std::byte* start = matrix.data + matrix.offset_of(row, tile.column) * size;
#pragma unroll 1
    for (int byte = 0; byte < bytes; byte += kLineBytes) {
      ptx::prefetch_to_l2(start + byte);
    }
  }
}

/// A spare warp fetches each tile's vectors while the tile is multiplied.
template <Tiling kTiling>
__device__ __forceinline__ void fetch_vectors(Shared<kTiling>& shared, const Arguments& args) {
  const Terms& terms = args.terms;
  TermVectors<kTiling>& vectors = shared.vectors;
  for_each_tile<kTiling>(args.schedule, [&](const Tile& tile, int count) {
    shared.vectors_ring.wait_until_free(count + 1);  // that is, until the previous tile is done
    fill_vector<kTiling.rows>(vectors.row_scales, terms.scale_a, tile.row, args.m, terms.alpha);
    fill_vector<kTiling.columns>(vectors.column_scales, terms.scale_b, tile.column, args.n, 1);
    const Strided<2> bias = terms.bias.of(tile);
    if (terms.bias_form == BiasForm::by_row) {
      fill_vector<kTiling.rows>(vectors.bias, {bias.data, bias.dtype, {bias.stride[0]}, true},
                                tile.row, args.m, 1);
    } else if (terms.bias_form == BiasForm::by_column) {
      fill_vector<kTiling.columns>(vectors.bias, {bias.data, bias.dtype, {bias.stride[1]}, true},
                                   tile.column, args.n, 1);
    }
    shared.vectors_ring.publish(count);
    if (terms.beta != 0) prefetch_matrix<kTiling>(args.out.of(tile), args, tile);
    if (terms.bias_form == BiasForm::matrix) prefetch_matrix<kTiling>(bias, args, tile);
    __syncwarp();
  });
}

template <Tiling kTiling>
class TermApplier {
 public:
  static constexpr int kSums = kTiling.strip_sums();

  /// `first_row` is the warp's, within the tile.
  __device__ TermApplier(const Arguments& args, const Tile& tile, int first_row)
      : args_(args), tile_(tile) {
    const int lane = ptx::anchored(static_cast<int>(threadIdx.x)) % kWarpSize;
    row_ = first_row + lane / 4;
    column_ = lane % 4 * 2;
  }

  __device__ __forceinline__ void apply_vectors(float (&sums)[kSums],
                                                const TermVectors<kTiling>& vectors) const {
    const BiasForm form = args_.terms.bias_form;
    const float row_scales[2] = {vectors.row_scales[row_], vectors.row_scales[row_ + 8]};
#pragma unroll
    for (int i = 0; i < kSums; i += 2) {
      const float2 scales = column_pair(vectors.column_scales, i);
      sums[i] = sums[i] * row_scales[i / 2 % 2] * scales.x;
      sums[i + 1] = sums[i + 1] * row_scales[i / 2 % 2] * scales.y;
    }
    if (form == BiasForm::by_column) {
#pragma unroll
      for (int i = 0; i < kSums; i += 2) {
        const float2 bias = column_pair(vectors.bias, i);
        sums[i] += bias.x;
        sums[i + 1] += bias.y;
      }
    } else if (form == BiasForm::by_row) {
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        sums[i] += vectors.bias[row_ + i / 2 % 2 * 8];
      }
    }
  }

  /// The terms whose code is too long to repeat for every sum. A loop cannot index registers, so
  /// it works on the first group of sums and then rotates them all.
  __device__ __forceinline__ void apply_rest(float (&sums)[kSums]) const {
    const Terms& terms = args_.terms;
    const bool has_matrices = terms.beta != 0 || terms.bias_form == BiasForm::matrix;
    if (!has_matrices && terms.activation == Activation::none) return;
    if (!has_matrices && terms.activation == Activation::relu) {
      return activate_all<Activation::relu>(sums);
    }
#pragma unroll 1
    for (int first = 0; first < kSums; first += kGroup) {
      float group[kGroup];
#pragma unroll
      for (int i = 0; i < kGroup; ++i) {
        group[i] = sums[i];
      }
      if (terms.beta != 0) add_matrix(group, first, args_.out.of(tile_), terms.beta);
      if (terms.bias_form == BiasForm::matrix) add_matrix(group, first, terms.bias.of(tile_), 1);
      switch (terms.activation) {
        case Activation::relu: activate_all<Activation::relu>(group); break;
        case Activation::gelu: activate_all<Activation::gelu>(group); break;
        case Activation::gelu_tanh: activate_all<Activation::gelu_tanh>(group); break;
        case Activation::silu: activate_all<Activation::silu>(group); break;
        case Activation::none: break;
      }
#pragma unroll
      for (int i = 0; i < kSums; ++i) {
        sums[i] = i + kGroup < kSums ? sums[(i + kGroup) % kSums] : group[i % kGroup];
      }
    }
  }

 private:
  static constexpr int kGroup = 16;

  __device__ float2 column_pair(const float* vector, int sum) const {
    return *reinterpret_cast<const float2*>(&vector[column_ + sum / 4 * 8]);
  }

  template <Activation kActivation, int kCount>
  __device__ __forceinline__ static void activate_all(float (&values)[kCount]) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = activate<true>(kActivation, values[i]);
    }
  }

  /// Adds factor * matrix to the group that starts at sum `first`.
  __device__ __forceinline__ void add_matrix(float (&group)[kGroup], int first,
                                             const Strided<2>& matrix, float factor) const {
    const int row = tile_.row + row_;
    const int column = tile_.column + column_ + 2 * first;
    const std::int64_t origin = matrix.offset_of(row, column);
    PendingFloat values[kGroup];
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      const int down = i / 2 % 2 * 8;
      const int across = i / 4 * 8 + i % 2;
      values[i].load(matrix.data, matrix.dtype, origin + matrix.offset_of(down, across),
                     down < args_.m - row && across < args_.n - column);
    }
#pragma unroll
    for (int i = 0; i < kGroup; ++i) {
      group[i] += factor * values[i].widen(matrix.dtype);
    }
  }

  const Arguments& args_;
  Tile tile_;
  /// Of this thread's first sum, within the tile.
  int row_, column_;
};

}  // namespace kops::cuda::gemm
