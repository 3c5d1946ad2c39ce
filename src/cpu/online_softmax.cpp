#include "cpu/online_softmax.hpp"

#include <algorithm>
#include <cmath>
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
  count_ = count;
  const std::int64_t padded = round_up(count, simd<T>().lanes);
  std::fill_n(maxima_, padded, -std::numeric_limits<T>::infinity());
  std::fill_n(shifts_, padded, T{0});
  std::fill_n(corrections_, padded, T{1});
  std::fill_n(sums_, count, 0.0);
}

template <class T>
bool OnlineSoftmax<T>::absorb(Tile<T> logits) {
  simd<T>().raise_maxima(per_, logits, maxima_);
  bool stale = false;
  for (std::int64_t i = 0; i < count_; ++i) {
    // Shifting -inf by -inf would give NaN.
    const T shift = maxima_[i] == -std::numeric_limits<T>::infinity() ? 0 : maxima_[i];
    corrections_[i] = 1;
    if (sums_[i] != 0 && shift != shifts_[i]) {
      const double correction = std::exp(static_cast<double>(shifts_[i]) - shift);
      corrections_[i] = static_cast<T>(correction);
      sums_[i] *= correction;
      stale = true;
    }
    shifts_[i] = shift;
  }
  weigh(logits);
  for (std::int64_t i = 0; i < count_; ++i) {
    sums_[i] += tile_sums_[i];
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
