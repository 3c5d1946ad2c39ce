// The skinny kernel's main loop: a thread for each factor streams panels with TMA, and warpgroups
// multiply them.
#pragma once

#include "cuda/matmul/sm90_skinny_arguments.cuh"
#include "cuda/ptx/cache.cuh"
#include "cuda/ptx/registers.cuh"
#include "cuda/ptx/tma.cuh"
#include "cuda/ptx/wgmma.cuh"
#include "cuda/ptx/wgmma_typed.cuh"
#include "cuda/tile/register_tile.cuh"
#include "cuda/tile/ring.cuh"
#include "cuda/tile/tile_descriptor.cuh"

namespace kops::cuda::skinny {

using Panel = SharedTile<__half, kPanelLines, kStepBytes / 2>;
static_assert(sizeof(Ring<kMaxStages>) <= kBarrierBytes && kBarrierBytes % alignof(Panel) == 0);

/// A block's share of the product.
struct Work {
  int batch, first_line, first_step, steps;
};

/// The stages in shared memory: each has a wide panel for every warpgroup, then the narrow lines.
template <int kNarrow>
class Stages {
 public:
  __device__ Stages(std::byte* shared, const Arguments& args)
      : shared_(shared), groups_(args.groups), count_(args.stages) {}

  [[nodiscard]] __device__ Ring<kMaxStages>& ring() const {
    return *reinterpret_cast<Ring<kMaxStages>*>(shared_);
  }

  [[nodiscard]] __device__ int bytes() const {
    return (groups_ * kPanelLines + kNarrow) * kStepBytes;
  }

  [[nodiscard]] __device__ Panel& wide(unsigned item, int group) const {
    return reinterpret_cast<Panel*>(shared_ + kBarrierBytes + ring().slot(item) * bytes())[group];
  }

  [[nodiscard]] __device__ Panel& narrow(unsigned item) const { return wide(item, groups_); }

  /// The ring's items skip the slots that this launch has no room for.
  [[nodiscard]] __device__ unsigned after(unsigned item) const {
    return item + (ring().slot(item) + 1 == count_ ? kMaxStages - count_ + 1 : 1);
  }

 private:
  std::byte* shared_;
  int groups_;
  unsigned count_;
};

/// One thread that streams one factor.
class Producer {
 public:
  __device__ Producer(const Arguments& args, const Work& work, bool wide)
      : map_(wide ? args.wide_map : args.narrow_map),
        side_(wide ? args.wide : args.narrow),
        wide_(wide),
        batch_(side_.batched ? work.batch : 0),
        first_line_(wide ? work.first_line : 0),
        first_depth_(work.first_step * side_.step_depth) {}

  /// Needs no wait for the previous kernel: L2 is where that kernel's writes land too.
  __device__ __forceinline__ void prefetch(int steps) const {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      for_each_box(
          step, [&](int /*offset*/, int x, int y) { ptx::prefetch_box(map_, int3{x, y, batch_}); });
    }
  }

  template <int kNarrow>
  __device__ __forceinline__ void load(const Stages<kNarrow>& stages, int steps) const {
    // The wide factor is read once, and must not push the narrow one out of L2.
    const ptx::CachePolicy policy(wide_);
    unsigned item = 0;
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const std::uint32_t to =
          ptx::shared_address(wide_ ? &stages.wide(item, 0) : &stages.narrow(item));
      std::uint64_t* arrival = stages.ring().claim(item, side_.loaded_lines * kStepBytes);
      for_each_box(step, [&](int offset, int x, int y) {
        ptx::load_box_under(policy, to + offset, map_, {x, y, batch_}, arrival);
      });
      item = stages.after(item);
    }
  }

 private:
  /// Calls function(bytes into the stage, x, y) for each TMA box of a step.
  template <class Function>
  __device__ __forceinline__ void for_each_box(int step, const Function& function) const {
    const int depth = first_depth_ + step * side_.step_depth;
    if (side_.along_depth) return function(0, depth, first_line_);
#pragma unroll 1
    for (int line = 0; line < side_.loaded_lines; line += side_.box_lines) {
      function(line * kStepBytes, first_line_ + line, depth);
    }
  }

  const CUtensorMap& map_;
  Side side_;
  bool wide_;
  int batch_, first_line_, first_depth_;
};

/// A warpgroup's sums for its 64 wide lines, in the layout of an Accumulator.
template <class Sum, int kNarrow>
class Consumer {
 public:
  static constexpr int kValues = kNarrow / 2;

  __device__ Consumer(const Stages<kNarrow>& stages, int group, int steps)
      : stages_(stages), group_(group), steps_(steps) {
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      sums_[i] = 0;
    }
  }

  /// Each type and order has its own small loop, which costs far less than a kernel for each.
  __device__ __forceinline__ void multiply(const Side& wide, const Side& narrow) {
    if constexpr (std::is_same_v<Sum, int>) {
      sum_steps<DType::i8>();
    } else if (wide.dtype == DType::f16) {
      multiply_halves<DType::f16>(wide, narrow);
    } else if (wide.dtype == DType::bf16) {
      multiply_halves<DType::bf16>(wide, narrow);
    } else if (wide.dtype == DType::f32) {
      multiply_tf32(wide, narrow);
    } else if (wide.dtype == DType::e4m3) {
      multiply_fp8<DType::e4m3>(narrow);
    } else {
      multiply_fp8<DType::e5m2>(narrow);
    }
  }

  /// Writes the sum of wide line w and narrow line n to to[w * wide_pitch + n * narrow_pitch].
  __device__ __forceinline__ void store(Sum* to, int wide_pitch, int narrow_pitch) const {
    const int row_pitch = turned_ ? narrow_pitch : wide_pitch;
    const int column_pitch = turned_ ? wide_pitch : narrow_pitch;
    to += group_ * kPanelLines * wide_pitch + own_row() * row_pitch + lane_column() * column_pitch;
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      to[i / 2 % 2 * 8 * row_pitch + (i / 4 * 8 + i % 2) * column_pitch] = sums_[i];
    }
  }

 private:
  using Sums = ptx::Sums;
  static constexpr int kProducts = 4;

  __device__ static int own_row() {
    return static_cast<int>(threadIdx.x) % kWarpgroupSize / kWarpSize * kWarpRows + row_in_warp(0);
  }

  /// Runs product(0) to product(3) into `sums`, and waits for them: memory sets the pace.
  template <class Product>
  __device__ __forceinline__ static void run_products(Sum (&sums)[kValues],
                                                      const Product& product) {
    ptx::pin(sums);
    ptx::wgmma_fence();
#pragma unroll
    for (int index = 0; index < kProducts; ++index) {
      product(index);
    }
    ptx::wgmma_commit();
    ptx::wgmma_wait<0>();
    ptx::pin(sums);
  }

  template <class Function>
  __device__ __forceinline__ void for_each_step(const Function& function) {
    unsigned item = 0;
#pragma unroll 1
    for (int step = 0; step < steps_; ++step) {
      stages_.ring().wait_until_full(item);
      function(stages_.wide(item, group_), stages_.narrow(item));
      stages_.ring().release(item);
      item = stages_.after(item);
    }
  }

  template <DType kWide, DType kOther, Sums kA = Sums::columns, Sums kB = Sums::columns>
  __device__ __forceinline__ static void multiply_panels(Sum (&sums)[kValues], const Panel& wide,
                                                         const Panel& narrow, bool accumulate) {
    const TileDescriptor a(wide);
    const TileDescriptor b(narrow);
    run_products(sums, [&](int index) {
      ptx::TypedWgmma<kWide, kOther, kNarrow>::template from_shared<kA, kB>(
          sums, a.along(kA, index), b.along(kB, index), accumulate || index > 0);
    });
  }

  template <DType kType, Sums kA = Sums::columns, Sums kB = Sums::columns>
  __device__ __forceinline__ void sum_steps() {
    for_each_step([&](const Panel& wide, const Panel& narrow) {
      multiply_panels<kType, kType, kA, kB>(sums_, wide, narrow, true);
    });
  }

  template <DType kType>
  __device__ __forceinline__ void multiply_halves(const Side& wide, const Side& narrow) {
    if constexpr (kNarrow == kPanelLines) {
      if (!narrow.along_depth) {
        return wide.along_depth ? sum_steps<kType, Sums::columns, Sums::rows>()
                                : sum_steps<kType, Sums::rows, Sums::rows>();
      }
    }
    return wide.along_depth ? sum_steps<kType>() : sum_steps<kType, Sums::rows>();
  }

  /// The tensor core keeps few bits of an fp8 sum, so each step's 128 terms are added in f32.
  template <DType kWide, DType kOther>
  __device__ __forceinline__ void promote_steps() {
    float part[kValues] = {};
    for_each_step([&](const Panel& wide, const Panel& narrow) {
      multiply_panels<kWide, kOther>(part, wide, narrow, false);
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        sums_[i] += part[i];
      }
    });
  }

  template <DType kWide>
  __device__ __forceinline__ void multiply_fp8(const Side& narrow) {
    return narrow.dtype == DType::e4m3 ? promote_steps<kWide, DType::e4m3>()
                                       : promote_steps<kWide, DType::e5m2>();
  }

  /// wgmma reads tf32 from shared memory only along K. A factor in the other order goes through
  /// registers, and so has to be the left one.
  __device__ __forceinline__ void multiply_tf32(const Side& wide, const Side& narrow) {
    if (wide.along_depth && narrow.along_depth) return sum_steps<DType::f32>();
    turned_ = kNarrow == kPanelLines && wide.along_depth;
    for_each_step([&](Panel& wide_panel, Panel& narrow_panel) {
      Panel& left = turned_ ? narrow_panel : wide_panel;
      std::uint32_t fragments[kProducts][4];
#pragma unroll
      for (int i = 0; i < 4 * kProducts; ++i) {
        // The panel is two boxes, each of 32 depths by 32 lines.
        const unsigned line = own_row() + i % 2 * 8;
        const unsigned depth = i / 2 * 4 + lane_index() % kQuadLanes;
        const uint4& chunk = left.chunks[0][line / 32 * 32 + depth][(line % 32 / 4) ^ (depth % 8)];
        fragments[i / 4][i % 4] = reinterpret_cast<const std::uint32_t*>(&chunk)[line % 4];
        asm volatile("" : "+r"(fragments[i / 4][i % 4])::"memory");
      }
      const TileDescriptor right(turned_ ? wide_panel : narrow_panel);
      run_products(sums_, [&](int index) {
        ptx::wgmma_tf32<kNarrow>(sums_, fragments[index], right.columns(index));
      });
      __syncwarp();  // one lane releases the stage, which all have read
    });
  }

  Stages<kNarrow> stages_;
  int group_, steps_;
  /// Whether the rows of the sums are the narrow lines.
  bool turned_ = false;
  Sum sums_[kValues];
};

}  // namespace kops::cuda::skinny
