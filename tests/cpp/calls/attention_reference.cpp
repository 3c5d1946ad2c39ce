#include "calls/attention_reference.hpp"

#include <cmath>

#include "calls/attention_scores.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

/// What the errors of the weights in a query's result are proportional to. Where the sink or a
/// dropped key holds nearly all of the denominator, lse says nothing of the scores that remain.
double sensitivity_of(const ScoreRow& row, const Distribution& weights) {
  double total = 0;
  double magnitude = 0;
  for (std::size_t j = 0; j < row.keys.size(); ++j) {
    const double weight = row.keys[j].dropout_factor * weights.exact[j];
    total += weight;
    magnitude += weight * row.logits.magnitude[j];
  }
  return total > 0 ? std::max(weights.lse_magnitude, magnitude / total) : weights.lse_magnitude;
}

void mix_values(const AttentionSpec& spec, const Scores& scores, const ScoreRow& row,
                const Distribution& weights, Element* out) {
  const std::int64_t channels = spec.value_channels();
  std::vector<double> exact(channels);
  std::vector<double> magnitude(channels);
  std::vector<float> plain(channels);
  for (std::size_t j = 0; j < row.keys.size() && weights.lse != -kInfinity; ++j) {
    const double factor = row.keys[j].dropout_factor;
    const double weight = factor * weights.exact[j];
    const double plain_weight = round_to(spec.type, factor * weights.plain[j]);
    // A subnormal weight is rounded as coarsely as the smallest normal one.
    const double coarse_weight = factor * std::max(weights.exact[j], smallest_normal(spec.type));
    const double* value = scores.v(row.keys[j]);
#pragma omp simd
    for (std::int64_t d = 0; d < channels; ++d) {
      exact[d] += weight * value[d];
      magnitude[d] += coarse_weight * std::abs(value[d]);
      plain[d] += static_cast<float>(plain_weight * value[d]);
    }
  }
  // An error in a score is a relative error in its weight; and every weight may be rounded.
  const double sensitivity = sensitivity_of(row, weights);
  for (std::int64_t d = 0; d < channels; ++d) {
    out[d] = {exact[d], round_to(spec.type, plain[d]), magnitude[d] * sensitivity, magnitude[d]};
  }
}

}  // namespace

AttentionResults attention_reference(const AttentionSpec& spec, const AttentionTensors& tensors) {
  // Rows that no query owns: padding is cleared, and what lies between packed sequences is kept.
  const bool packed = spec.queries.form == Sequences::kPacked;
  const auto check = packed ? Element::kUntouched : Element::kCompare;
  const std::int64_t rows = (packed ? 1 : spec.queries.count) * spec.queries.rows * spec.heads;
  AttentionResults results{
      .out = std::vector<Element>(rows * spec.value_channels(), {.check = check}),
      .lse = std::vector<Element>(rows, {.exact = -kInfinity, .check = check}),
  };

  const Scores scores(spec, tensors);
  const std::vector<Query> queries = scores.queries();
  parallel_for(std::ssize(queries), scores.query_cost(), [&](std::int64_t begin, std::int64_t end) {
    ScoreRow row;
    for (std::int64_t i = begin; i < end; ++i) {
      scores.compute(queries[i], row);
      const Distribution weights = normalize(row.logits);
      results.lse[scores.lse_position(queries[i])] = {weights.lse, weights.plain_lse,
                                                      weights.lse_magnitude, std::abs(weights.lse)};
      mix_values(spec, scores, row, weights,
                 results.out.data() + scores.vector_of(queries[i]) * spec.value_channels());
    }
  });
  return results;
}

}  // namespace kops_test
