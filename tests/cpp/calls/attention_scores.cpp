#include "calls/attention_scores.hpp"

#include <cmath>

#include "calls/dropout.hpp"

namespace kops_test {

std::int64_t score_position(const Shape& shape, const Query& query, std::int64_t j) {
  const std::array index{query.sequence, query.head, query.index, j};
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) position = position * shape[axis] + index[axis + 4 - shape.size()];
  }
  return position;
}

Scores::Scores(const AttentionSpec& spec, const AttentionTensors& tensors)
    : spec_(spec),
      scale_(spec.scale.value_or(1 / std::sqrt(std::max<std::int64_t>(spec.head_size, 1)))),
      query_rows_(locate_tokens(spec.queries, {})),
      key_rows_(locate_tokens(spec.key_sequences(), tensors.page_table)),
      q_(tensors.q.values()),
      k_(tensors.k.values()),
      v_(tensors.v.values()),
      slopes_(values_over(tensors.alibi_slopes, {spec.queries.count, spec.heads})),
      sinks_(values_over(tensors.sinks, {spec.heads})) {
  if (tensors.bias) bias_ = tensors.bias.values();
  if (tensors.mask) mask_ = tensors.mask.values();
}

std::vector<Query> Scores::queries() const {
  std::vector<Query> queries;
  for (std::int64_t b = 0; b < spec_.queries.count; ++b) {
    for (std::int64_t h = 0; h < spec_.heads; ++h) {
      for (std::int64_t i = 0; i < std::ssize(query_rows_[b]); ++i) {
        queries.push_back({b, h, i});
      }
    }
  }
  return queries;
}

std::int64_t Scores::vector_of(const Query& query) const {
  return query_rows_[query.sequence][query.index] * spec_.heads + query.head;
}

std::int64_t Scores::lse_position(const Query& query) const {
  const std::int64_t row = query_rows_[query.sequence][query.index];
  const std::int64_t rows = spec_.queries.rows;
  return (row / rows * spec_.heads + query.head) * rows + row % rows;
}

std::int64_t Scores::query_cost() const {
  return spec_.key_sequences().longest() * (spec_.head_size + spec_.value_channels() + 100);
}

bool Scores::in_window(std::int64_t position, std::int64_t j) const {
  if (spec_.causal && j > position) return false;
  if (spec_.window_left && position - j > *spec_.window_left) return false;
  return !spec_.window_right || j - position <= *spec_.window_right;
}

/// Scores the row's last key, with the plain computation rounding after every step.
void Scores::add_score(const DotProduct& product, double bias, double penalty,
                       ScoreRow& row) const {
  const auto rounded = [this](double value) { return round_to(spec_.type, value); };
  double exact = scale_ * product.exact;
  double plain = rounded(scale_ * product.plain);
  if (const double cap = spec_.softcap; cap > 0) {
    exact = cap * std::tanh(exact / cap);
    plain = rounded(cap * std::tanh(plain / cap));
    row.keys.back().cap_slope = 1 - exact * exact / (cap * cap);
    row.keys.back().plain_cap_slope = 1 - plain * plain / (cap * cap);
  }
  if (bias != 0) plain = rounded(plain + bias);
  if (penalty != 0) plain = rounded(plain - penalty);
  row.logits.add(exact + bias - penalty, plain,
                 std::abs(scale_) * product.magnitude + std::abs(bias) + std::abs(penalty));
}

void Scores::compute(const Query& query, ScoreRow& row) const {
  const auto [b, h, i] = query;
  const std::int64_t key_count = std::ssize(key_rows_[b]);
  const std::int64_t position =
      i + spec_.q_position.value_or(key_count - std::ssize(query_rows_[b]));
  const double slope = slopes_.empty() ? 0 : slopes_[b * spec_.heads + h];
  const std::int64_t key_head = h / (spec_.heads / spec_.key_heads());

  row.keys.clear();
  row.logits.clear();
  for (std::int64_t j = 0; j < key_count; ++j) {
    if (const auto& pattern = spec_.pattern;
        pattern && !pattern->has_block(h, i / pattern->block_size, j / pattern->block_size)) {
      j += pattern->block_size - 1;
      continue;
    }
    if (!in_window(position, j)) continue;
    if (spec_.mask && mask_.at(score_position(spec_.mask->shape, query, j)) == 0) continue;
    VisibleKey& key =
        row.keys.emplace_back(VisibleKey{j, key_rows_[b][j] * spec_.key_heads() + key_head});
    if (spec_.dropout > 0) {
      key.dropout_factor =
          dropout_factor(spec_.dropout, dropout_draw(spec_.dropout_seed, b, h, i, j));
    }
    const double bias = spec_.bias ? bias_.at(score_position(spec_.bias->shape, query, j)) : 0;
    add_score(dot(q(query), k(key), spec_.head_size), bias,
              slope * static_cast<double>(std::abs(position - j)), row);
  }
  if (!sinks_.empty()) row.logits.add(sinks_[h], sinks_[h], std::abs(sinks_[h]));
}

}  // namespace kops_test
