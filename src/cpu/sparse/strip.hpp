// How the sparse softmax and its gradient divide their work. A task owns a strip of 16 rows, and
// lays the strip's parts of its blocks side by side in a tile, `plan.cols` entries at a time. A row
// that fits is read from memory once. A longer one is read twice, so the workspace stays bounded.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cpu/operands.hpp"
#include "cpu/plan.hpp"
#include "cpu/sparse/lines.hpp"

namespace kops::cpu {

class Strip {
 public:
  using Chunk = BlockLines::Entries;

  template <class Problem>
  static std::int64_t count(const Problem& problem) {
    return problem.batch * problem.heads * per_head(problem.layout->by_row.lines);
  }

  template <class Problem>
  Strip(const Problem& problem, const Plan& plan, std::int64_t task)
      : lines_(problem.layout->by_row.lines),
        size_(lines_.block_size),
        chunk_blocks_(plan.cols / size_),
        entry_(task / per_head(lines_) / problem.heads),
        head_(task / per_head(lines_) % problem.heads),
        first_row_(task % per_head(lines_) * kStripRows),
        blocks_(lines_.entries(head_, static_cast<int>(first_row_ / size_))) {}

  /// Its place in the dense [batch, head, i, j].
  [[nodiscard]] std::int64_t entry() const { return entry_; }
  [[nodiscard]] std::int64_t head() const { return head_; }
  [[nodiscard]] std::int64_t first_row() const { return first_row_; }

  [[nodiscard]] bool is_one_chunk() const { return blocks_.size() <= chunk_blocks_; }

  template <class Visit>
  void for_each_chunk(const Visit& visit) const {
    cpu::for_each_chunk(blocks_, chunk_blocks_, visit);
  }

  /// The part of `tile` that a chunk fills.
  template <class T>
  [[nodiscard]] Tile<T> fit(Tile<T> tile, Chunk chunk) const {
    return tile.first(kStripRows, chunk.size() * size_);
  }

  /// Calls visit(a block's part of `tile`, its first column in the dense matrix).
  template <class T, class Visit>
  void for_each_block(Tile<T> tile, Chunk chunk, const Visit& visit) const {
    for (int block = chunk.begin; block < chunk.end; ++block) {
      visit(part(tile, chunk, block), lines_.across[block] * size_);
    }
  }

  /// Returns the part of `to` that it filled.
  template <class T>
  Tile<T> load(Tile<T> to, const Strided<4>& sparse, Chunk chunk) const {
    for (int block = chunk.begin; block < chunk.end; ++block) {
      simd<T>().load(part(to, chunk, block), rows_of(sparse, block));
    }
    return fit(to, chunk);
  }

  template <class T>
  void store(const Strided<4>& sparse, Chunk chunk, Tile<T> from) const {
    for (int block = chunk.begin; block < chunk.end; ++block) {
      simd<T>().store(rows_of(sparse, block), part(from, chunk, block));
    }
  }

 private:
  static std::int64_t per_head(const BlockLines& lines) {
    return std::int64_t{lines.count} * (lines.block_size / kStripRows);
  }

  template <class T>
  [[nodiscard]] Tile<T> part(Tile<T> tile, Chunk chunk, int block) const {
    return tile.col_range((block - chunk.begin) * size_, size_);
  }

  [[nodiscard]] Strided<2> rows_of(const Strided<4>& sparse, int block) const {
    return matrix_at(sparse, entry_, lines_.block_index(head_, block), first_row_ % size_);
  }

  const BlockLines& lines_;
  std::int64_t size_, chunk_blocks_;
  std::int64_t entry_, head_, first_row_;
  Chunk blocks_;
};

template <template <class> class Worker, class Problem>
std::vector<Config> strip_configs(const Problem& problem, const Device& device) {
  constexpr double kElementsPerThread = 1 << 14;
  // Two tiles of such rows fit the L2 cache.
  constexpr std::int64_t kLongestChunk = 4096;
  const BlockLines& lines = problem.layout->by_row.lines;
  const double elements = stored_elements(*problem.layout) * problem.batch * problem.heads;
  const Plan plan{.workers = workers_for(elements, kElementsPerThread, device),
                  .cols = std::min(std::int64_t{lines.longest} * lines.block_size, kLongestChunk)};
  return {with_float_type(problem.out.dtype,
                          [&]<class T>(T) { return make_config<Worker<T>>("", problem, plan); })};
}

template <template <class> class Worker, class Problem>
void run_strips(const Problem& problem, const Config& config, std::byte* workspace, const Device&) {
  with_float_type(problem.out.dtype, [&]<class T>(T) {
    run_tasks<Worker<T>>(problem, Plan::from(config), workspace, Strip::count(problem));
  });
}

}  // namespace kops::cpu
