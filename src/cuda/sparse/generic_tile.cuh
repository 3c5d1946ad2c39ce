// The tile of the generic sparse products: f32 or f64 FMAs on operands of any float type, strides
// and alignment.
//
// A warp computes 16 x 64 results, 4 x 8 a lane, and the warps of a block lie above one another.
// Factors arrive as squares of 16 x 16, so that each may come from another block of a layout. The
// next ones wait in registers while the current ones are multiplied from shared memory.
#pragma once

#include <cstdlib>
#include <utility>

#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda::generic_sparse {

constexpr int kSide = 16;
constexpr int kTileSquares = 4;
constexpr int kTileColumns = kTileSquares * kSide;
constexpr int kRunLength = 4;

/// Neighbouring elements.
template <class Value>
struct alignas(kVectorBytes) Run {
  Value values[kRunLength];
};

/// Up to 16 x 16 elements of an operand, from `offset` on.
struct Square {
  std::int64_t offset = 0;
  int rows = 0, columns = 0;
};

/// The side of a square when `remaining` rows or columns lie ahead.
__device__ inline int side_within(std::int64_t remaining) {
  return static_cast<int>(clamp_to<std::int64_t>(remaining, 0, kSide));
}

/// A tensor that is read or written in runs, along whichever of its last two axes is denser.
struct Operand {
  Strided<4> array;
  bool column_major;
  /// In elements: between the lines that runs lie in, and within a run.
  std::int64_t pitch, step;
  /// Whether a whole run is aligned, contiguous and of the type of the sums.
  bool vectors;

  explicit Operand(const Strided<4>& tensor)
      : array(tensor), column_major(tensor.stride[3] != 1 && tensor.stride[2] == 1) {
    Strided<4> by_runs = tensor;
    if (column_major) std::swap(by_runs.stride[2], by_runs.stride[3]);
    pitch = by_runs.stride[2];
    step = by_runs.stride[3];
    vectors = !is_half(tensor.dtype) && has_vector_rows(by_runs, 0);
  }

  /// The run at `first` in row or column `line` of a square; zero outside it.
  template <class Value>
  [[nodiscard]] __device__ __forceinline__ Run<Value> read(Square square, int line,
                                                           int first) const {
    const int count = length(square, line, first);
    const std::int64_t offset = square.offset + line * pitch;
    if (vectors && count >= kRunLength) return *whole_run<Value>(offset + first);
    return count > 0 ? read_elements<Value>(offset + first * step, count) : Run<Value>{};
  }

  template <class Value>
  __device__ __forceinline__ void write(Square square, int line, int first, Run<Value> run) const {
    const int count = length(square, line, first);
    const std::int64_t offset = square.offset + line * pitch;
    if (vectors && count >= kRunLength) {
      *whole_run<Value>(offset + first) = run;
    } else if (count > 0) {
      write_elements(offset + first * step, count, run);
    }
  }

 private:
  [[nodiscard]] __device__ int length(Square square, int line, int first) const {
    if (line >= (column_major ? square.columns : square.rows)) return 0;
    return (column_major ? square.rows : square.columns) - first;
  }

  template <class Value>
  [[nodiscard]] __device__ Run<Value>* whole_run(std::int64_t offset) const {
    return reinterpret_cast<Run<Value>*>(array.typed_at<Value>() + offset);
  }

  template <class Value>
  [[nodiscard]] __device__ __noinline__ Run<Value> read_elements(std::int64_t offset,
                                                                 int count) const {
    Run<Value> run{};
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      if (i < count) run.values[i] = load<Value>(array.shifted(offset + i * step));
    }
    return run;
  }

  template <class Value>
  __device__ __noinline__ void write_elements(std::int64_t offset, int count,
                                              Run<Value> run) const {
#pragma unroll
    for (int i = 0; i < kRunLength; ++i) {
      if (i < count) store(run.values[i], array.shifted(offset + i * step));
    }
  }
};

/// out = left @ right.
struct Product {
  Operand left, right, out;
};

template <class Value, int kWarps>
class Tile {
 public:
  static constexpr int kRows = kWarps * kSide;

  __device__ explicit Tile(const Product& product) : product_(product) {}

  /// Where the warp's rows start among the tile's.
  __device__ static int warp_row() { return warp() * kSide; }

  /// Sums `steps` products of depth 16. left(step) is the warp's square of that factor, and
  /// right(step, n) is the other's n-th. The whole block must call it.
  template <class Index, class Left, class Right>
  __device__ __forceinline__ void multiply(Index steps, const Left& left, const Right& right) {
    __shared__ Panel<kRows> left_panel;
    __shared__ Panel<kTileColumns> right_panel;
    Fetched next_left, next_right[kOwnSquares];
    // Each turn fetches for the next, so the first has nothing to multiply.
    for (Index step = 0; step <= steps; ++step) {
      if (step < steps) {
        next_left = fetch(product_.left, left(step));
#pragma unroll
        for (int n = 0; n < kOwnSquares; ++n) {
          next_right[n] = fetch(product_.right, right(step, own_square(n)));
        }
      }
      if (step > 0) add_products(left_panel, right_panel);
      if (step == steps) break;
      __syncthreads();
      put(left_panel, warp(), next_left, !product_.left.column_major);
#pragma unroll
      for (int n = 0; n < kOwnSquares; ++n) {
        put(right_panel, own_square(n), next_right[n], product_.right.column_major);
      }
      __syncthreads();
    }
  }

  /// target(n) is the warp's n-th square of the result.
  template <class Target>
  __device__ __forceinline__ void write(const Target& target) const {
    const Operand& out = product_.out;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Square square = target(lane_column(half) / kSide);
      const int column = lane_column(half) % kSide;
      const int line = out.column_major ? column : lane_row();
      const int first = out.column_major ? lane_row() : column;
#pragma unroll
      for (int u = 0; u < kRunLength; ++u) {
        Run<Value> run;
#pragma unroll
        for (int v = 0; v < kRunLength; ++v) {
          run.values[v] = out.column_major ? sums_[half][v][u] : sums_[half][u][v];
        }
        out.write(square, line + u, first, run);
      }
    }
  }

 private:
  /// The squares of the right factor that each warp fetches.
  static constexpr int kOwnSquares = kTileSquares / kWarps;
  static constexpr int kRunsInLine = kSide / kRunLength;

  /// [depth][row of the left factor, or column of the right]. Padded against bank conflicts.
  template <int kWidth>
  using Panel = Run<Value>[kSide][kWidth / kRunLength + 1];

  /// A lane's share of a square: a run in each half of its lines.
  struct Fetched {
    Run<Value> runs[2];
  };

  __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarpSize); }
  __device__ static int warp() { return static_cast<int>(threadIdx.x / kWarpSize % kWarps); }
  __device__ static int own_square(int n) { return warp() * kOwnSquares + n; }

  __device__ static int fetched_line(int half) { return lane() / kRunsInLine + half * kSide / 2; }
  __device__ static int fetched_first() { return lane() % kRunsInLine * kRunLength; }

  // The corners of the lane's two patches of 4 x 4 results.
  __device__ static int lane_row() { return lane() / 8 * kRunLength; }
  __device__ static int lane_column(int half) { return (lane() % 8 + 8 * half) * kRunLength; }

  __device__ __forceinline__ static Fetched fetch(const Operand& factor, Square square) {
    return {{factor.read<Value>(square, fetched_line(0), fetched_first()),
             factor.read<Value>(square, fetched_line(1), fetched_first())}};
  }

  template <int kRuns>
  __device__ __forceinline__ static void put(Run<Value> (&panel)[kSide][kRuns], int square,
                                             const Fetched& fetched, bool runs_along_depth) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int line = fetched_line(half);
      if (runs_along_depth) {
#pragma unroll
        for (int i = 0; i < kRunLength; ++i) {
          Run<Value>& run = panel[fetched_first() + i][square * kRunsInLine + line / kRunLength];
          run.values[line % kRunLength] = fetched.runs[half].values[i];
        }
      } else {
        panel[line][square * kRunsInLine + fetched_first() / kRunLength] = fetched.runs[half];
      }
    }
  }

  __device__ __forceinline__ void add_products(const Panel<kRows>& left_panel,
                                               const Panel<kTileColumns>& right_panel) {
#pragma unroll 8
    for (int depth = 0; depth < kSide; ++depth) {
      const Run<Value> left = left_panel[depth][(warp_row() + lane_row()) / kRunLength];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const Run<Value> right = right_panel[depth][lane_column(half) / kRunLength];
#pragma unroll
        for (int n = 0; n < kRunLength * kRunLength; ++n) {
          const int u = n / kRunLength;
          const int v = n % kRunLength;
          sums_[half][u][v] = fma(left.values[u], right.values[v], sums_[half][u][v]);
        }
      }
    }
  }

  const Product& product_;
  Value sums_[2][kRunLength][kRunLength] = {};
};

}  // namespace kops::cuda::generic_sparse
