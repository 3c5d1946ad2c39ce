#include "cpu/attention/weighted_sums.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "cpu/attention/block_rows.hpp"

namespace kops::cpu {
namespace {

constexpr double kNoSink = -std::numeric_limits<double>::infinity();

/// What turns a query's weighted sum of values into its result. The softmax's denominator is
/// exp(shift) * total.
struct Normaliser {
  double factor, shift, total;

  [[nodiscard]] double lse() const { return shift + std::log(total); }
};

/// The keys' weights are exp(score - shift) and add up to `sum`.
Normaliser normalise(double shift, double sum, double sink) {
  if (sum == 0) return {0, sink, 1};
  if (sink == kNoSink) return {1 / sum, shift, sum};
  const double top = std::max(shift, sink);
  const double rescale = std::exp(shift - top);
  const double total = sum * rescale + std::exp(sink - top);
  return {rescale / total, top, total};
}

/// Changes a pair's shift to `top`, which is no smaller unless the pair has seen nothing.
template <class T>
void raise_shift(const WeightedSums<T>& sums, std::int64_t pair, T top) {
  if (sums.weights[pair] != 0) {
    const double correction = std::exp(static_cast<double>(sums.shifts[pair]) - top);
    sums.weights[pair] *= correction;
    scale_by(correction, sums.values.row_range(pair, 1));
  }
  sums.shifts[pair] = top;
}

}  // namespace

template <class T>
void WeightedSums<T>::merge(const WeightedSums& other, std::int64_t pairs) const {
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    if (other.weights[pair] == 0) continue;
    const T theirs = other.shifts[pair];
    const T top = weights[pair] == 0 ? theirs : std::max(shifts[pair], theirs);
    raise_shift(*this, pair, top);
    raise_shift(other, pair, top);
    weights[pair] += other.weights[pair];
  }
  simd<T>().combine(Combine::add, values.row_range(0, pairs), other.values.operand());
}

template <class T>
void WeightedSums<T>::store(const AttentionProblem& problem, const QueryBlock& block) const {
  // Each shift makes way for its pair's factor.
  T* factors = shifts;
  for (std::int64_t h = 0; h < block.heads; ++h) {
    const std::int64_t head = block.first_head + h;
    const double sink =
        problem.sinks ? read_float(problem.sinks.at(head), problem.sinks.dtype) : kNoSink;
    for (std::int64_t i = 0; i < block.rows; ++i) {
      const std::int64_t pair = h * block.rows + i;
      const Normaliser normaliser = normalise(shifts[pair], weights[pair], sink);
      factors[pair] = static_cast<T>(normaliser.factor);
      // A query that sees nothing gives zeros even if a hidden value is NaN.
      if (weights[pair] == 0) clear(values.row_range(pair, 1));
      if (problem.lse) {
        const auto value = static_cast<T>(normaliser.lse());
        std::memcpy(problem.lse.at(block.sequence, head, block.first_row() + i), &value, sizeof(T));
      }
    }
  }
  const Tile<T> rows = values.row_range(0, block.size());
  simd<T>().combine(Combine::multiply, rows, Operand<T>::per_row(factors));
  store_queries(problem.out, block, rows);
}

template struct WeightedSums<float>;
template struct WeightedSums<double>;

}  // namespace kops::cpu
