#include "calls/attention_gradients.hpp"

#include <cmath>
#include <span>

#include "calls/attention_scores.hpp"
#include "support/parallel.hpp"

namespace kops_test {
namespace {

struct Term {
  double exact = 0, plain = 0;
  /// What the accumulator's rounding errors are proportional to.
  double magnitude = 0;
  /// The error that rounding to the inputs' type explains.
  double slack = 0;
};

/// A tensor of sums of Terms, a vector at a time.
class Sums {
 public:
  explicit Sums(const Array& model) : Sums(model ? model.count() : 0) {}

  /// Adds `term` times `factors` to vector number `vector`.
  void add(std::int64_t vector, const Term& term, const double* factors, std::int64_t size) {
    double* exact = exact_.data() + vector * size;
    float* plain = plain_.data() + vector * size;
    double* magnitude = magnitude_.data() + vector * size;
    double* slack = slack_.data() + vector * size;
    const Term weight = term;
#pragma omp simd
    for (std::int64_t d = 0; d < size; ++d) {
      exact[d] += weight.exact * factors[d];
      plain[d] += static_cast<float>(weight.plain * factors[d]);
      magnitude[d] += weight.magnitude * std::abs(factors[d]);
      slack[d] += weight.slack * std::abs(factors[d]);
    }
  }

  void add(std::int64_t position, const Term& term) {
    const double one = 1;
    add(position, term, &one, 1);
  }

  /// As results of `type`, from inputs of `input_type`.
  [[nodiscard]] std::vector<Element> elements(Type type, Type input_type) const {
    // An f64 result of narrower inputs is only as good as its f32 sums.
    const double narrow_sums =
        type == Type::f64 && input_type != Type::f64 ? 16 * epsilon(Type::f32) : 0;
    std::vector<Element> elements(exact_.size());
    for (std::size_t i = 0; i < elements.size(); ++i) {
      const double slack = slack_[i] + narrow_sums * magnitude_[i];
      elements[i] = {exact_[i], round_to(type, plain_[i]), magnitude_[i],
                     std::abs(exact_[i]) / 2 + slack / epsilon(type)};
    }
    return elements;
  }

 private:
  explicit Sums(std::int64_t count)
      : exact_(count), magnitude_(count), slack_(count), plain_(count) {}

  std::vector<double> exact_, magnitude_, slack_;
  std::vector<float> plain_;
};

/// What one query and one key add to the gradients.
struct Pair {
  VisibleKey key;
  /// The probability after dropout, and the gradients of the score and of q.k.
  Term weight, score, product;
};

struct QueryTerms {
  std::vector<Pair> pairs;
  Term sink;
};

/// Padding gets zeros, but what lies between packed sequences is kept.
void mark_gaps(const Sequences& sequences, const Shape& shape, std::vector<Element>& elements) {
  if (sequences.form != Sequences::kPacked) return;
  const std::vector<bool> used = used_rows(shape, locate_tokens(sequences, {}));
  for (std::size_t i = 0; i < elements.size(); ++i) {
    if (!used[i / (shape[1] * shape[2])]) elements[i].check = Element::kUntouched;
  }
}

class Reference {
 public:
  Reference(const AttentionSpec& spec, const BackwardTensors& tensors)
      : spec_(spec),
        tensors_(tensors),
        scores_(spec, tensors.forward),
        out_(tensors.forward.out.values()),
        lse_(tensors.forward.lse.values()),
        dout_(tensors.dout.values()),
        dlse_(values_over(tensors.dlse, tensors.forward.lse.shape())),
        // Under this, f16 rounds coarsely and the wider types may flush a term to zero.
        tiny_(smallest_normal(spec.type) /
              (spec.type == Type::f16 ? 1 : epsilon(tensors.forward.lse.type()))),
        dq_(tensors.forward.q),
        dk_(tensors.forward.k),
        dv_(tensors.forward.v),
        dbias_(tensors.dbias),
        dsinks_(tensors.dsinks) {}

  AttentionGradients results() {
    constexpr std::int64_t kPairsAtOnce = 1 << 19;
    const std::vector<Query> queries = scores_.queries();
    const std::size_t step = kPairsAtOnce / (spec_.key_sequences().longest() + 1) + 1;
    for (std::size_t first = 0; first < queries.size(); first += step) {
      accumulate(std::span(queries).subspan(first, std::min(step, queries.size() - first)));
    }

    const Type type = spec_.type;
    AttentionGradients results{dq_.elements(type, type), dk_.elements(type, type),
                               dv_.elements(type, type)};
    if (tensors_.dbias) results.dbias = dbias_.elements(tensors_.dbias.type(), type);
    if (tensors_.dsinks) results.dsinks = dsinks_.elements(tensors_.dsinks.type(), type);
    mark_gaps(spec_.queries, tensors_.forward.q.shape(), results.dq);
    mark_gaps(spec_.key_sequences(), tensors_.forward.k.shape(), results.dk);
    mark_gaps(spec_.key_sequences(), tensors_.forward.v.shape(), results.dv);
    return results;
  }

 private:
  [[nodiscard]] double rounded(double value) const { return round_to(spec_.type, value); }

  [[nodiscard]] const double* dout(const Query& query) const {
    return dout_.data() + scores_.vector_of(query) * spec_.value_channels();
  }

  /// Threads own queries while they sum dq, and then keys while they sum dk and dv.
  void accumulate(std::span<const Query> queries) {
    terms_.resize(queries.size());
    const std::int64_t count = std::ssize(queries);
    parallel_for(count, 3 * scores_.query_cost(), [&](std::int64_t begin, std::int64_t end) {
      ScoreRow row;
      for (std::int64_t i = begin; i < end; ++i) {
        scores_.compute(queries[i], row);
        differentiate(queries[i], row, terms_[i]);
        for (const Pair& pair : terms_[i].pairs) {
          dq_.add(scores_.vector_of(queries[i]), pair.product, scores_.k(pair.key),
                  spec_.head_size);
        }
      }
    });
    const std::int64_t key_cost = 3 * count * (spec_.head_size + spec_.value_channels());
    parallel_for(spec_.key_sequences().longest(), key_cost,
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t i = 0; i < count; ++i) {
                     add_to_keys(queries[i], terms_[i].pairs, begin, end);
                   }
                 });
    for (std::int64_t i = 0; i < count; ++i) {
      if (tensors_.dsinks) dsinks_.add(queries[i].head, terms_[i].sink);
      if (!tensors_.dbias) continue;
      for (const Pair& pair : terms_[i].pairs) {
        dbias_.add(score_position(tensors_.dbias.shape(), queries[i], pair.key.index), pair.score);
      }
    }
  }

  void add_to_keys(const Query& query, const std::vector<Pair>& pairs, std::int64_t begin,
                   std::int64_t end) {
    auto pair = std::partition_point(pairs.begin(), pairs.end(),
                                     [&](const Pair& each) { return each.key.index < begin; });
    for (; pair != pairs.end() && pair->key.index < end; ++pair) {
      dk_.add(pair->key.vector, pair->product, scores_.q(query), spec_.head_size);
      dv_.add(pair->key.vector, pair->weight, dout(query), spec_.value_channels());
    }
  }

  /// The gradient of each logit's probability. That of a sink is zero.
  [[nodiscard]] std::vector<Term> probability_gradients(const Query& query,
                                                        const ScoreRow& row) const {
    std::vector<Term> gradients(row.logits.exact.size());
    for (std::size_t j = 0; j < row.keys.size(); ++j) {
      const double factor = row.keys[j].dropout_factor;
      const DotProduct product = dot(dout(query), scores_.v(row.keys[j]), spec_.value_channels());
      gradients[j] = {factor * product.exact, rounded(factor * product.plain),
                      factor * product.magnitude};
    }
    return gradients;
  }

  /// The mean of dP, less dlse. Its slack is what taking it from the given `out` costs.
  [[nodiscard]] Term delta_of(const Query& query, const Distribution& weights,
                              const std::vector<Term>& dp) const {
    Term delta;
    for (std::size_t j = 0; j < dp.size(); ++j) {
      delta.exact += weights.exact[j] * dp[j].exact;
      delta.plain += rounded(weights.plain[j]) * dp[j].plain;
      delta.magnitude += weights.exact[j] * dp[j].magnitude;
    }
    const std::int64_t channels = spec_.value_channels();
    const double* out = out_.data() + scores_.vector_of(query) * channels;
    // Where dS cancels, this error is all that is left, and later steps round it in turn.
    const double error = std::abs(dot(dout(query), out, channels).exact - delta.exact) *
                         (1 + 4 * epsilon(spec_.type));
    const double dlse = dlse_.empty() ? 0 : dlse_[scores_.lse_position(query)];
    return {delta.exact - dlse, delta.plain - dlse, delta.magnitude + std::abs(dlse), error};
  }

  void differentiate(const Query& query, const ScoreRow& row, QueryTerms& terms) const {
    terms.pairs.clear();
    terms.sink = {};
    const Distribution weights = normalize(row.logits);
    if (weights.lse == -kInfinity) return;
    const std::vector<Term> dp = probability_gradients(query, row);
    const Term delta = delta_of(query, weights, dp);
    const double lse_error = std::abs(lse_[scores_.lse_position(query)] - weights.lse);
    const double half_ulp = epsilon(spec_.type) / 2;
    const double scale = scores_.scale();

    for (std::size_t j = 0; j < dp.size(); ++j) {
      if (row.logits.exact[j] == -kInfinity) continue;
      // An error in a score or in lse is a relative error in the probability.
      const double coarse = std::max(weights.exact[j], tiny_);
      const Term p{weights.exact[j], rounded(weights.plain[j]),
                   coarse * (1 + std::abs(weights.lse) + row.logits.magnitude[j]),
                   coarse * (half_ulp + lse_error)};
      const double difference = dp[j].exact - delta.exact;
      const Term score{
          p.exact * difference, rounded(p.plain * (dp[j].plain - delta.plain)),
          p.magnitude * std::abs(difference) + coarse * (dp[j].magnitude + delta.magnitude),
          p.slack * std::abs(difference) + coarse * delta.slack};
      if (j == row.keys.size()) {
        terms.sink = score;
        continue;
      }

      const VisibleKey& key = row.keys[j];
      const double factor = key.dropout_factor;
      // dS may be rounded before it is scaled, or after.
      const double coarse_product =
          std::max(std::abs(scale * score.exact), tiny_ * std::max(1.0, std::abs(scale)));
      terms.pairs.push_back({
          .key = key,
          .weight = {factor * p.exact, rounded(factor * p.plain), factor * p.magnitude,
                     factor * p.slack},
          .score = score,
          .product = {scale * key.cap_slope * score.exact,
                      rounded(scale * key.plain_cap_slope * score.plain),
                      std::abs(scale) * score.magnitude,
                      std::abs(scale) * score.slack + half_ulp * coarse_product},
      });
    }
  }

  const AttentionSpec& spec_;
  const BackwardTensors& tensors_;
  Scores scores_;
  std::vector<double> out_, lse_, dout_, dlse_;
  double tiny_;
  Sums dq_, dk_, dv_, dbias_, dsinks_;
  std::vector<QueryTerms> terms_;
};

}  // namespace

AttentionGradients attention_gradients(const AttentionSpec& spec, const BackwardTensors& tensors) {
  return Reference(spec, tensors).results();
}

}  // namespace kops_test
