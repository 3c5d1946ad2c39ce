// The scores of one query, from which both the forward and the backward reference start.
#pragma once

#include "calls/attention.hpp"
#include "calls/dot.hpp"
#include "calls/logits.hpp"

namespace kops_test {

struct Query {
  std::int64_t sequence = 0, head = 0, index = 0;
};

struct VisibleKey {
  /// Within its sequence.
  std::int64_t index = 0;
  /// Which vector of k and v it is, counting all their rows and heads.
  std::int64_t vector = 0;
  double dropout_factor = 1;
  /// The derivative of the softcap, in f64 and as the plain computation has it.
  double cap_slope = 1, plain_cap_slope = 1;
};

struct ScoreRow {
  std::vector<VisibleKey> keys;
  /// One for each of `keys`, and then the sink's if there is one.
  Logits logits;
};

/// The row-major position of [b, h, i, j] in a tensor of `shape` that broadcasts to the scores.
std::int64_t score_position(const Shape& shape, const Query& query, std::int64_t j);

class Scores {
 public:
  Scores(const AttentionSpec& spec, const AttentionTensors& tensors);

  [[nodiscard]] std::vector<Query> queries() const;
  /// Which vector of q and out the query is, and which element of lse.
  [[nodiscard]] std::int64_t vector_of(const Query& query) const;
  [[nodiscard]] std::int64_t lse_position(const Query& query) const;
  /// Roughly the arithmetic operations of one query's attention.
  [[nodiscard]] std::int64_t query_cost() const;

  [[nodiscard]] double scale() const { return scale_; }
  [[nodiscard]] const double* q(const Query& query) const {
    return q_.data() + vector_of(query) * spec_.head_size;
  }
  [[nodiscard]] const double* k(const VisibleKey& key) const {
    return k_.data() + key.vector * spec_.head_size;
  }
  [[nodiscard]] const double* v(const VisibleKey& key) const {
    return v_.data() + key.vector * spec_.value_channels();
  }

  void compute(const Query& query, ScoreRow& row) const;

 private:
  [[nodiscard]] bool in_window(std::int64_t position, std::int64_t j) const;
  void add_score(const DotProduct& product, double bias, double penalty, ScoreRow& row) const;

  const AttentionSpec& spec_;
  double scale_;
  TokenRows query_rows_, key_rows_;
  std::vector<double> q_, k_, v_, slopes_, sinks_, bias_, mask_;
};

}  // namespace kops_test
