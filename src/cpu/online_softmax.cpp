#include "cpu/online_softmax.hpp"

#include <algorithm>
#include <limits>

#include "cpu/host.hpp"

namespace kops::cpu {

template <class T>
OnlineSoftmax<T>::OnlineSoftmax(Per per, std::int64_t capacity, Scratch& scratch)
    : per_(per),
      maxima_(scratch.array<T>(capacity)),
      shifts_(scratch.array<T>(capacity)),
      corrections_(scratch.array<T>(capacity)),
      tile_sums_(scratch.array<T>(capacity)),
      sums_(scratch.array<double>(capacity)) {}

template <class T>
void OnlineSoftmax<T>::reset(std::int64_t count) {
  const std::int64_t padded = round_up(count, simd<T>().lanes);
  std::fill_n(maxima_, padded, -std::numeric_limits<T>::infinity());
  std::fill_n(shifts_, padded, T{0});
  std::fill_n(sums_, count, 0.0);
}

template <class T>
bool OnlineSoftmax<T>::absorb(Tile<T> logits, std::int64_t first) {
  const Primitives<T>& primitives = simd<T>();
  const std::int64_t count = per_ == Per::row ? logits.rows : logits.cols;
  primitives.raise_maxima(per_, logits, maxima_ + first);
  const bool stale =
      primitives.follow_maxima(count, maxima_ + first, shifts_ + first, corrections_ + first);
  primitives.exponentiate(per_, logits, shifts_ + first, tile_sums_ + first);
  for (std::int64_t i = first; i < first + count; ++i) {
    sums_[i] = sums_[i] * corrections_[i] + tile_sums_[i];
  }
  return stale;
}

template <class T>
void OnlineSoftmax<T>::weigh(Tile<T> logits) const {
  simd<T>().exponentiate(per_, logits, shifts_, tile_sums_);
}

template class OnlineSoftmax<float>;
template class OnlineSoftmax<double>;

}  // namespace kops::cpu
