#include "calls/attention_reference.hpp"

#include <cmath>

#include "calls/logits.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

/// An operand that broadcasts to [B, H, Sq, Sk].
class ScoreOperand {
 public:
  explicit ScoreOperand(const Array& operand) {
    if (!operand) return;
    values_ = operand.values();
    std::copy(operand.shape().rbegin(), operand.shape().rend(), shape_.rbegin());
  }

  [[nodiscard]] double at(const std::array<std::int64_t, 4>& index, double if_absent) const {
    if (values_.empty()) return if_absent;
    std::int64_t position = 0;
    for (int axis = 0; axis < 4; ++axis) {
      position = position * shape_[axis] + (shape_[axis] == 1 ? 0 : index[axis]);
    }
    return values_.at(position);
  }

 private:
  std::vector<double> values_;
  std::array<std::int64_t, 4> shape_{1, 1, 1, 1};
};

struct Query {
  std::int64_t sequence, head, index;
};

class Reference {
 public:
  Reference(const AttentionSpec& spec, const AttentionTensors& tensors)
      : spec_(spec),
        kv_heads_(spec.kv_heads.value_or(spec.heads)),
        value_size_(spec.value_size.value_or(spec.head_size)),
        query_rows_(locate_tokens(spec.queries, {})),
        key_rows_(locate_tokens(spec.key_sequences(), tensors.page_table)),
        q_(tensors.q.values()),
        k_(tensors.k.values()),
        v_(tensors.v.values()),
        slopes_(values_over(tensors.alibi_slopes, {spec.queries.count, spec.heads})),
        sinks_(values_over(tensors.sinks, {spec.heads})),
        bias_(tensors.bias),
        mask_(tensors.mask) {}

  [[nodiscard]] AttentionResults results() const {
    // Rows that no query owns: padding is cleared, and what lies between packed sequences is kept.
    const bool packed = spec_.queries.form == Sequences::kPacked;
    const auto check = packed ? Element::kUntouched : Element::kCompare;
    const std::int64_t rows = (packed ? 1 : spec_.queries.count) * spec_.queries.rows * spec_.heads;
    AttentionResults results{
        .out = std::vector<Element>(rows * value_size_, {.check = check}),
        .lse = std::vector<Element>(rows, {.exact = -kInfinity, .check = check}),
    };

    std::vector<Query> queries;
    for (std::int64_t b = 0; b < spec_.queries.count; ++b) {
      for (std::int64_t h = 0; h < spec_.heads; ++h) {
        for (std::int64_t i = 0; i < std::ssize(query_rows_[b]); ++i) {
          queries.push_back({b, h, i});
        }
      }
    }
    const auto cost = spec_.key_sequences().longest() * (spec_.head_size + value_size_ + 100);
    parallel_for(std::ssize(queries), cost, [&](std::int64_t begin, std::int64_t end) {
      Logits logits;
      for (std::int64_t i = begin; i < end; ++i) {
        attend(queries[i], logits, results);
      }
    });
    return results;
  }

 private:
  [[nodiscard]] double rounded(double value) const { return round_to(spec_.type, value); }

  [[nodiscard]] bool in_window(std::int64_t position, std::int64_t j) const {
    if (spec_.causal && j > position) return false;
    if (spec_.window_left && position - j > *spec_.window_left) return false;
    return !spec_.window_right || j - position <= *spec_.window_right;
  }

  /// Appends the score of `q` and `k`, with the plain computation rounding after every step.
  void add_score(const double* q, const double* k, double bias, double penalty,
                 Logits& logits) const {
    double dot = 0;
    double magnitude = 0;
    float plain_dot = 0;
#pragma omp simd reduction(+ : dot, magnitude, plain_dot)
    for (std::int64_t d = 0; d < spec_.head_size; ++d) {
      const double product = q[d] * k[d];
      dot += product;
      magnitude += std::abs(product);
      plain_dot += static_cast<float>(product);
    }

    const double scale =
        spec_.scale.value_or(1 / std::sqrt(std::max<std::int64_t>(spec_.head_size, 1)));
    double exact = scale * dot;
    double plain = rounded(scale * plain_dot);
    if (spec_.softcap > 0) {
      exact = spec_.softcap * std::tanh(exact / spec_.softcap);
      plain = rounded(spec_.softcap * std::tanh(plain / spec_.softcap));
    }
    if (bias != 0) plain = rounded(plain + bias);
    if (penalty != 0) plain = rounded(plain - penalty);
    logits.add(exact + bias - penalty, plain,
               std::abs(scale) * magnitude + std::abs(bias) + std::abs(penalty));
  }

  void attend(const Query& query, Logits& logits, AttentionResults& results) const {
    const auto [b, h, i] = query;
    const std::int64_t row = query_rows_[b][i];
    const std::int64_t key_count = std::ssize(key_rows_[b]);
    const std::int64_t position =
        i + spec_.q_position.value_or(key_count - std::ssize(query_rows_[b]));
    const double slope = slopes_.empty() ? 0 : slopes_[b * spec_.heads + h];
    const double* q = q_.data() + (row * spec_.heads + h) * spec_.head_size;

    logits.clear();
    std::vector<const double*> values;
    values.reserve(key_count);
    for (std::int64_t j = 0; j < key_count; ++j) {
      if (!in_window(position, j) || mask_.at({b, h, i, j}, 1) == 0) continue;
      const std::int64_t key = key_rows_[b][j] * kv_heads_ + h / (spec_.heads / kv_heads_);
      add_score(q, k_.data() + key * spec_.head_size, bias_.at({b, h, i, j}, 0),
                slope * static_cast<double>(std::abs(position - j)), logits);
      values.push_back(v_.data() + key * value_size_);
    }
    if (!sinks_.empty()) logits.add(sinks_[h], sinks_[h], std::abs(sinks_[h]));

    const Distribution weights = normalize(logits);
    const std::int64_t rows = spec_.queries.rows;
    results.lse[(row / rows * spec_.heads + h) * rows + row % rows] = {
        weights.lse, weights.plain_lse, weights.lse_magnitude, std::abs(weights.lse)};
    mix_values(weights, values, results.out.data() + (row * spec_.heads + h) * value_size_);
  }

  void mix_values(const Distribution& weights, const std::vector<const double*>& values,
                  Element* out) const {
    std::vector<double> exact(value_size_);
    std::vector<double> magnitude(value_size_);
    std::vector<float> plain(value_size_);
    for (std::size_t j = 0; j < values.size() && weights.lse != -kInfinity; ++j) {
      const double weight = weights.exact[j];
      const double plain_weight = rounded(weights.plain[j]);
      // A subnormal weight is rounded as coarsely as the smallest normal one.
      const double coarse_weight = std::max(weight, smallest_normal(spec_.type));
      const double* value = values[j];
#pragma omp simd
      for (std::int64_t d = 0; d < value_size_; ++d) {
        exact[d] += weight * value[d];
        magnitude[d] += coarse_weight * std::abs(value[d]);
        plain[d] += static_cast<float>(plain_weight * value[d]);
      }
    }
    // An error in a score is a relative error in its weight; and every weight may be rounded.
    for (std::int64_t d = 0; d < value_size_; ++d) {
      out[d] = {exact[d], rounded(plain[d]), magnitude[d] * weights.lse_magnitude, magnitude[d]};
    }
  }

  const AttentionSpec& spec_;
  std::int64_t kv_heads_, value_size_;
  TokenRows query_rows_, key_rows_;
  std::vector<double> q_, k_, v_, slopes_, sinks_;
  ScoreOperand bias_, mask_;
};

}  // namespace

TokenRows locate_tokens(const Sequences& sequences, const Array& page_table) {
  const std::vector<double> pages = page_table ? page_table.values() : std::vector<double>{};
  TokenRows rows(sequences.count);
  for (std::int64_t b = 0; b < sequences.count; ++b) {
    const auto [start, length] = sequences.range(b);
    for (std::int64_t row = start; row < start + length; ++row) {
      if (sequences.form == Sequences::kPaged) {
        const double page = pages[b * page_table.shape()[1] + row / sequences.rows];
        rows[b].push_back(static_cast<std::int64_t>(page) * sequences.rows + row % sequences.rows);
      } else {
        rows[b].push_back(sequences.form == Sequences::kPacked ? row : b * sequences.rows + row);
      }
    }
  }
  return rows;
}

AttentionResults attention_reference(const AttentionSpec& spec, const AttentionTensors& tensors) {
  return Reference(spec, tensors).results();
}

}  // namespace kops_test
