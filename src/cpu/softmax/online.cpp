// Softmax with a running maximum and sum, a tile of rows at a time. Takes any problem.
#include <cmath>

#include "core/kernel.hpp"
#include "cpu/online_softmax.hpp"
#include "cpu/softmax/row_tiles.hpp"

namespace kops::cpu {
namespace {

using Problem = SoftmaxProblem;

template <class T>
class Worker {
 public:
  Worker(const Problem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        tiles_(problem, plan),
        tile_(tiles_.take_tile<T>(scratch)),
        spare_(problem.bias || problem.mask ? tiles_.take_tile<T>(scratch) : Tile<T>{}),
        softmax_(tiles_.per(), plan.rows, scratch),
        terms_(scratch.array<T>(plan.rows)) {}

  void operator()(std::int64_t task) {
    tiles_.select(task);
    softmax_.reset(tiles_.rows());
    tiles_.for_each_chunk([&](std::int64_t begin) { softmax_.absorb(load_logits(begin)); });
    tiles_.for_each_chunk([&](std::int64_t begin) {
      const Tile<T> result = problem_.log ? log_probabilities(begin) : probabilities(begin);
      simd<T>().store(tiles_.part(problem_.out, Problem::kOut, begin), result);
    });
  }

 private:
  Tile<T> load_logits(std::int64_t begin) {
    const Tile<T> tile = tiles_.fit(tile_, begin);
    simd<T>().load(tile, tiles_.part(problem_.x, Problem::kX, begin));
    scale_by(problem_.scale, tile);
    if (problem_.bias) {
      combine_with(Combine::add, tile, tiles_.part(problem_.bias, Problem::kBias, begin), spare_);
    }
    if (problem_.mask) {
      combine_with(Combine::mask, tile, tiles_.part(problem_.mask, Problem::kMask, begin), spare_);
    }
    return tile;
  }

  /// Combines each row's entries with term(row).
  template <class Term>
  void combine_rows(Combine how, Tile<T> tile, const Term& term) {
    for (std::int64_t row = 0; row < tiles_.rows(); ++row) {
      terms_[row] = static_cast<T>(term(row));
    }
    simd<T>().combine(how, tile, softmax_.spread(terms_));
  }

  /// One for a row with nothing kept, whose zeros and -inf are the result already.
  [[nodiscard]] double denominator(std::int64_t row) const {
    return softmax_.sum(row) == 0 ? 1 : softmax_.sum(row);
  }

  Tile<T> probabilities(std::int64_t begin) {
    // After a single chunk the tile still holds the weights.
    if (!tiles_.is_one_chunk()) softmax_.weigh(load_logits(begin));
    const Tile<T> tile = tiles_.fit(tile_, begin);
    combine_rows(Combine::multiply, tile, [&](std::int64_t row) { return 1 / denominator(row); });
    return tile;
  }

  Tile<T> log_probabilities(std::int64_t begin) {
    const Tile<T> tile = load_logits(begin);
    // Two steps, since a large shift would swallow the logarithm.
    combine_rows(Combine::add, tile, [&](std::int64_t row) { return -softmax_.shift(row); });
    combine_rows(Combine::add, tile, [&](std::int64_t row) { return -std::log(denominator(row)); });
    return tile;
  }

  const Problem& problem_;
  RowTiles<Problem> tiles_;
  Tile<T> tile_, spare_;
  OnlineSoftmax<T> softmax_;
  T* terms_;
};

}  // namespace

extern const Kernel<Problem> kOnlineSoftmax{.name = "online",
                                            .configs = row_tile_configs<Worker, &Problem::x>,
                                            .launch = run_row_tiles<Worker>};

}  // namespace kops::cpu
