// The gradient of the softmax, a tile of rows at a time. Takes any problem.
#include "core/kernel.hpp"
#include "cpu/softmax/row_tiles.hpp"
#include "cpu/softmax_gradient.hpp"

namespace kops::cpu {
namespace {

using Problem = SoftmaxBackwardProblem;

template <class T>
class Worker {
 public:
  Worker(const Problem& problem, const Plan& plan, Scratch& scratch)
      : problem_(problem),
        tiles_(problem, plan),
        dout_(tiles_.take_tile<T>(scratch)),
        out_(tiles_.take_tile<T>(scratch)),
        spare_(problem.mask ? tiles_.take_tile<T>(scratch) : Tile<T>{}),
        gradient_(tiles_.per(), plan.rows, scratch) {}

  void operator()(std::int64_t task) {
    tiles_.select(task);
    gradient_.reset(tiles_.rows());
    tiles_.for_each_chunk([&](std::int64_t begin) {
      gradient_.absorb(load_dout(begin), problem_.log ? ones(begin) : load_out(begin));
    });
    tiles_.for_each_chunk([&](std::int64_t begin) {
      const Tile<T> dx = differentiate(begin);
      scale_by(problem_.scale, dx);
      hide(dx, begin);
      simd<T>().store(tiles_.part(problem_.dx, Problem::kDx, begin), dx);
    });
  }

 private:
  /// Clears the entries that the mask hides, whatever they hold.
  void hide(Tile<T> tile, std::int64_t begin) const {
    if (!problem_.mask) return;
    combine_with(Combine::keep, tile, tiles_.part(problem_.mask, Problem::kMask, begin), spare_);
  }

  [[nodiscard]] Tile<T> load(Tile<T> to, const Strided<2>& from, std::int64_t begin) const {
    const Tile<T> tile = tiles_.fit(to, begin);
    simd<T>().load(tile, from);
    hide(tile, begin);
    return tile;
  }

  [[nodiscard]] Tile<T> load_dout(std::int64_t begin) const {
    return load(dout_, tiles_.part(problem_.dout, Problem::kDout, begin), begin);
  }

  [[nodiscard]] Tile<T> load_out(std::int64_t begin) const {
    return load(out_, tiles_.part(problem_.out, Problem::kOut, begin), begin);
  }

  /// The weights of a log-softmax's sum, where `out` will go.
  [[nodiscard]] Tile<T> ones(std::int64_t begin) const {
    const Tile<T> tile = tiles_.fit(out_, begin);
    T one = 1;
    simd<T>().load(tile, {reinterpret_cast<std::byte*>(&one), kDTypeOf<T>, {0, 0}, true});
    return tile;
  }

  /// After a single chunk the tiles still hold what was absorbed.
  [[nodiscard]] Tile<T> differentiate(std::int64_t begin) const {
    const bool held = tiles_.is_one_chunk();
    const Tile<T> dx = held ? tiles_.fit(dout_, begin) : load_dout(begin);
    if (problem_.log) {
      gradient_.differentiate_log(dx, load_out(begin));
    } else {
      gradient_.differentiate(dx, held ? out_ : load_out(begin));
    }
    return dx;
  }

  const Problem& problem_;
  RowTiles<Problem> tiles_;
  Tile<T> dout_, out_, spare_;
  SoftmaxGradient<T> gradient_;
};

}  // namespace

extern const Kernel<Problem> kTiledSoftmaxBackward{
    .name = "tiled",
    .configs = row_tile_configs<Worker, &Problem::dout>,
    .launch = run_row_tiles<Worker>};

}  // namespace kops::cpu
