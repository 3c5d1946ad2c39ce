// Copies new keys and values into their caches, bit for bit, for any strides and alignment.
//
// Tiling: a group of threads takes one new row of k or of v, with all its heads. It moves 16-byte
// units where the rows allow, and otherwise single elements.
#include <algorithm>
#include <bit>

#include "core/append_problem.hpp"
#include "core/kernel.hpp"
#include "cuda/element.cuh"
#include "cuda/launch.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;
/// The loads that a thread has in flight.
constexpr int kUnitsAtOnce = 4;
/// So that one long sequence among short ones does not fall to a few groups.
constexpr std::int64_t kMinSlots = 64;

/// With running offsets a packed row can find its sequence, so every row gets a group of its own.
/// Otherwise each sequence gets `slots` groups, which stride over its rows.
struct Division {
  bool by_row;
  std::int64_t slots, items;
};

/// The last sequence that starts at or before `row`. Bad offsets still give some sequence.
__device__ std::int64_t sequence_of(const AppendProblem& problem, std::int64_t row) {
  const Strided<1>& starts = problem.rows.starts;
  std::int64_t low = 0;
  for (std::int64_t high = problem.batch; high - low > 1;) {
    const std::int64_t middle = (low + high) / 2;
    if (load_index(starts.at(middle), starts.dtype) <= row) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

/// The [head, channel] matrix of one row.
__device__ Strided<2> heads_of(const Strided<4>& tensor, KeySlot slot) {
  return {
      tensor.at(slot.entry, slot.row), tensor.dtype, {tensor.stride[2], tensor.stride[3]}, true};
}

/// Vectors are known to be aligned, and single elements are not.
template <class Unit>
__device__ Unit load_unit(const std::byte* address) {
  if constexpr (sizeof(Unit) == kVectorBytes) {
    return *reinterpret_cast<const Unit*>(address);
  } else {
    return load_unaligned<Unit>(address);
  }
}

template <class Unit>
__device__ void store_unit(std::byte* address, Unit unit) {
  if constexpr (sizeof(Unit) == kVectorBytes) {
    *reinterpret_cast<Unit*>(address) = unit;
  } else {
    store_unaligned(address, unit);
  }
}

template <class Unit>
__device__ void copy_row(const Strided<2>& to, const Strided<2>& from, std::int64_t heads,
                         std::int64_t channels) {
  const int width = static_cast<int>(sizeof(Unit)) / size_of(from.dtype);
  const std::int64_t per_head = channels / width;
  const std::int64_t count = heads * per_head;
  for (std::int64_t first = threadIdx.x; first < count; first += kUnitsAtOnce * blockDim.x) {
    Unit units[kUnitsAtOnce] = {};
    std::byte* targets[kUnitsAtOnce] = {};
#pragma unroll
    for (int n = 0; n < kUnitsAtOnce; ++n) {
      const std::int64_t index = first + n * blockDim.x;
      if (index >= count) continue;
      const std::int64_t head = index / per_head;
      const std::int64_t channel = (index - head * per_head) * width;
      units[n] = load_unit<Unit>(from.at(head, channel));
      targets[n] = to.at(head, channel);
    }
#pragma unroll
    for (int n = 0; n < kUnitsAtOnce; ++n) {
      if (targets[n] != nullptr) store_unit(targets[n], units[n]);
    }
  }
}

/// threadIdx.x counts a group's threads, and threadIdx.y the block's groups. Even groups take keys.
template <class Unit>
__global__ void __launch_bounds__(kThreads)
    append_rows(const __grid_constant__ AppendProblem problem, Division division) {
  for (std::int64_t group = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
       group < 2 * division.items; group += std::int64_t{gridDim.x} * blockDim.y) {
    const bool keys = group % 2 == 0;
    const std::int64_t item = group / 2;
    const std::int64_t b = division.by_row ? sequence_of(problem, item) : item / division.slots;
    const auto [start, length] = problem.rows[b];
    const std::int64_t first = division.by_row ? item - start : item % division.slots;
    for (std::int64_t i = first; i >= 0 && i < length; i += division.slots) {
      const KeySlot to = problem.destination(b, i);
      if (to.entry < 0) continue;
      copy_row<Unit>(heads_of(keys ? problem.k_cache : problem.v_cache, to),
                     heads_of(keys ? problem.k : problem.v, {b, start + i}), problem.heads,
                     keys ? problem.head_size : problem.value_size);
    }
  }
}

Division divide(const AppendProblem& problem) {
  const Sequences& rows = problem.rows;
  if (rows.packed && !rows.lens) return {.by_row = true, .slots = rows.rows, .items = rows.rows};
  const std::int64_t slots = std::min(std::max(rows.expected_length, kMinSlots), rows.rows);
  return {.by_row = false, .slots = slots, .items = problem.batch * slots};
}

template <class Unit>
void launch_append(const AppendProblem& problem, const Device& device) {
  const std::int64_t row_bytes =
      problem.heads * std::max(problem.head_size, problem.value_size) * size_of(problem.k.dtype);
  const auto wanted = ceil_div<std::int64_t>(row_bytes, kUnitsAtOnce * sizeof(Unit));
  const unsigned per_group = std::bit_ceil<unsigned>(std::min<std::int64_t>(wanted, kThreads));
  const dim3 threads(per_group, kThreads / per_group);
  const Division division = divide(problem);
  const auto blocks = ceil_div<std::int64_t>(2 * division.items, threads.y);
  launch(append_rows<Unit>, {striding_blocks(blocks, device), threads}, device, problem, division);
}

void run(const AppendProblem& problem, const Config& /*config*/, std::byte* /*workspace*/,
         const Device& device) {
  const bool vectors = has_vector_rows(problem.k, problem.head_size) &&
                       has_vector_rows(problem.k_cache, problem.head_size) &&
                       has_vector_rows(problem.v, problem.value_size) &&
                       has_vector_rows(problem.v_cache, problem.value_size);
  if (vectors) return launch_append<uint4>(problem, device);
  switch (problem.k.dtype) {
    case DType::f64: return launch_append<std::uint64_t>(problem, device);
    case DType::f32: return launch_append<std::uint32_t>(problem, device);
    default: return launch_append<std::uint16_t>(problem, device);
  }
}

}  // namespace

extern const Kernel<AppendProblem> kAppendRows{.name = "rows", .launch = run};

}  // namespace kops::cuda
