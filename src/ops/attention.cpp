#include <cmath>

#include "core/error.hpp"
#include "ops/attention_arguments.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/layout.hpp"
#include "ops/operations.hpp"
#include "ops/overlap.hpp"

namespace kops::ops {
namespace {

constexpr std::int64_t kUnbounded = AttentionProblem::kUnbounded;

bool is_packed(const Tensor& tensor) {
  return tensor.rank() == 3;
}

void check_types(const AttentionArguments& args) {
  require_float(args.q);
  for (const Tensor* same : {&args.k, &args.v, &args.out}) {
    expect_same_dtype(*same, args.q);
  }
  expect_dtype(args.lse, {args.q.dtype == DType::f64 ? DType::f64 : DType::f32});
  expect_bias_dtype(args.bias, args.q.dtype);
  expect_mask_dtype(args.mask);
  for (const Tensor* per_head : {&args.alibi_slopes, &args.sinks}) {
    expect_dtype(*per_head, {DType::f16, DType::bf16, DType::f32, DType::f64});
  }
  for (const Tensor* indices : {&args.queries.starts, &args.queries.lens, &args.keys.starts,
                                &args.keys.lens, &args.page_table}) {
    expect_dtype(*indices, {DType::i32, DType::i64});
  }
}

Dims with_last(Dims shape, std::int64_t extent) {
  shape[-1] = extent;
  return shape;
}

void read_operands(const AttentionArguments& args, AttentionProblem& problem) {
  const Tensor& q = args.q;
  const Tensor& k = args.k;
  for (const Tensor* input : {&q, &k, &args.v}) {
    if (input->rank() == 3 || input->rank() == 4) continue;
    invalid(input->name, ": expected shape [B, S, H, D] or packed [T, H, D], got ", input->shape);
  }
  problem.heads = q.shape[-2];
  problem.kv_heads = k.shape[-2];
  problem.head_size = q.shape[-1];
  problem.value_size = args.v.shape[-1];

  expect_shape(k, with_last(k.shape, problem.head_size), "with the head size of q");
  expect_shape(args.v, with_last(k.shape, problem.value_size), "that of k, but for the last axis");
  if (problem.heads != 0 && (problem.kv_heads == 0 || problem.heads % problem.kv_heads != 0)) {
    invalid("k: expected a head count that divides the ", problem.heads, " of q ", q.shape,
            ", got ", problem.kv_heads, " in ", k.shape);
  }
  expect_shape(args.out, with_last(q.shape, problem.value_size), "that of q, with v's last axis");
  if (is_packed(q)) {
    expect_shape(args.lse, {problem.heads, q.shape[0]}, "[H, T]");
  } else {
    expect_shape(args.lse, {q.shape[0], problem.heads, q.shape[1]}, "[B, H, Sq]");
  }

  problem.q = strided<4>(q);
  problem.k = strided<4>(k);
  problem.v = strided<4>(args.v);
  problem.out = strided<4>(args.out);
  problem.lse = strided<3>(args.lse);
}

std::int64_t count_sequences(const AttentionArguments& args) {
  if (!is_packed(args.q)) return args.q.shape[0];
  const auto& [starts, lens] = args.queries;
  if (!starts) invalid("q_starts: expected offsets for packed q ", args.q.shape, ", got none");
  const Tensor& counted = lens ? lens : starts;
  if (counted.rank() != 1 || (!lens && starts.empty())) {
    invalid(counted.name, ": expected shape ", lens ? "[B]" : "[B + 1]", ", got ", counted.shape);
  }
  return lens ? lens.shape[0] : starts.shape[0] - 1;
}

Sequences read_sequences(const SequenceArguments& args, std::int64_t batch, std::int64_t rows,
                         bool packed, std::int64_t hint) {
  expect_shape(args.lens, {batch}, "one for each sequence");
  if (packed && !args.lens) {
    expect_shape(args.starts, {batch + 1}, "B + 1 running offsets, since no lengths are given");
  } else {
    expect_shape(args.starts, {batch}, "one for each sequence");
  }

  Sequences side{strided<1>(args.starts), strided<1>(args.lens), rows, rows, rows, packed};
  if (hint > 0 && !side.uniform()) {
    side.expected_length = std::min(hint, rows);
  } else if (packed && batch > 0) {
    side.expected_length = ceil_div(rows, batch);
  }
  return side;
}

/// The rows that a page table can address.
std::int64_t read_pages(const AttentionArguments& args, AttentionProblem& problem) {
  const Tensor& table = args.page_table;
  if (is_packed(args.k)) {
    invalid("k: expected shape [pages, page_size, Hk, D] with page_table, got ", args.k.shape);
  }
  if (!args.keys.lens) invalid("k_lens: expected lengths to go with page_table, got none");
  if (table.rank() != 2 || table.shape[0] != problem.batch) {
    invalid("page_table: expected shape [", problem.batch, ", max_pages], got ", table.shape);
  }
  problem.page_table = strided<2>(table);
  problem.page_count = args.k.shape[0];
  problem.page_size = args.k.shape[1];

  std::int64_t rows = 0;
  if (__builtin_mul_overflow(table.shape[1], problem.page_size, &rows) || rows > kUnbounded / 4) {
    invalid("page_table: expected at most 2^58 keys a sequence, got ", table.shape, " pages of ",
            problem.page_size);
  }
  return problem.page_count == 0 ? 0 : rows;
}

void read_batch_forms(AttentionArguments& args, const kops_attention_opts& opts,
                      AttentionProblem& problem) {
  problem.batch = count_sequences(args);
  problem.queries = read_sequences(args.queries, problem.batch, args.q.shape[-3], is_packed(args.q),
                                   opts.max_q_len);

  const Tensor& k = args.k;
  std::int64_t key_rows = k.shape[-3];
  if (args.page_table) {
    key_rows = read_pages(args, problem);
  } else if (!is_packed(k)) {
    if (k.shape[0] != problem.batch) {
      invalid("k: expected ", problem.batch, " batch entries, one for each sequence of q, got ",
              k.shape);
    }
  } else if (!args.keys.starts) {
    if (args.keys.lens || !is_packed(args.q)) {
      invalid("k_starts: expected offsets for packed k ", k.shape, ", got none");
    }
    args.keys = args.queries;
  }
  problem.keys = read_sequences(args.keys, problem.batch, key_rows, is_packed(k), opts.max_k_len);
}

/// A bias or mask. Packed and paged sequences have no common length for it to match, so there its
/// own extent limits theirs.
Strided<4> read_score_term(const Tensor& term, AttentionProblem& problem) {
  if (!term) return {};
  const auto extent = [&](Sequences& side, int axis, bool ragged) {
    if (!ragged || term.rank() < -axis || term.shape[axis] == 1) return side.rows;
    side.max_length = std::min(side.max_length, term.shape[axis]);
    return term.shape[axis];
  };
  const Dims scores{problem.batch, problem.heads,
                    extent(problem.queries, -2, problem.queries.packed),
                    extent(problem.keys, -1, problem.keys.packed || problem.page_table)};
  return strided<4>(term, broadcast_strides(term, scores));
}

std::int64_t read_bound(const char* name, const kops_optional_i64& bound) {
  if (bound.is_set == 0) return kUnbounded;
  if (bound.value < 0) invalid(name, ": expected 0 or more, or no bound, got ", bound.value);
  return std::min(bound.value, kUnbounded);
}

void read_scoring(const AttentionArguments& args, const kops_attention_opts& opts,
                  AttentionProblem& problem) {
  const auto channels = static_cast<double>(std::max<std::int64_t>(problem.head_size, 1));
  problem.scale = opts.scale.is_set != 0 ? opts.scale.value : 1 / std::sqrt(channels);
  if (!std::isfinite(opts.softcap) || opts.softcap < 0) {
    invalid("softcap: expected a finite positive value, or 0 for none, got ", opts.softcap);
  }
  problem.softcap = opts.softcap;

  problem.window_left = read_bound("window_left", opts.window_left);
  problem.window_right = read_bound("window_right", opts.window_right);
  if (opts.causal != 0) problem.window_right = 0;
  if (opts.q_position.is_set != 0) {
    problem.has_q_position = true;
    problem.q_position = opts.q_position.value;
    if (problem.q_position < -kUnbounded / 4 || problem.q_position > kUnbounded / 4) {
      invalid("q_position: expected -2^58 to 2^58, got ", problem.q_position);
    }
  }

  problem.bias = read_score_term(args.bias, problem);
  problem.mask = read_score_term(args.mask, problem);
  if (args.alibi_slopes.rank() == 2) {
    expect_shape(args.alibi_slopes, {problem.batch, problem.heads}, "[B, H]; or else [H]");
  } else {
    expect_shape(args.alibi_slopes, {problem.heads}, "[H]; or else [B, H]");
  }
  expect_shape(args.sinks, {problem.heads}, "[H]");
  problem.alibi_slopes = strided<2>(args.alibi_slopes);
  problem.sinks = strided<1>(args.sinks);
}

void check_dropout(const kops_attention_opts& opts, const Tensor& seed) {
  if (std::isnan(opts.dropout) || opts.dropout < 0 || opts.dropout >= 1) {
    invalid("dropout: expected at least 0 and less than 1, got ", opts.dropout);
  }
  expect_dtype(seed, {DType::i64});
  if (seed && seed.count() != 1) invalid("seed_tensor: expected one element, got ", seed.shape);
  if (opts.dropout != 0) unsupported("dropout: no kernel takes any but 0, got ", opts.dropout);
}

void check_overlap(const AttentionArguments& args) {
  for (const Tensor* output : {&args.out, &args.lse}) {
    expect_no_overlap(*output,
                      {&args.q, &args.k, &args.v, &args.bias, &args.mask, &args.alibi_slopes,
                       &args.sinks, &args.queries.starts, &args.queries.lens, &args.keys.starts,
                       &args.keys.lens, &args.page_table});
  }
  expect_no_overlap(args.lse, {&args.out});
}

bool should_check_indices(Call& call) {
  if (call.has(KOPS_DRY_RUN)) return false;
  if (call.on_cpu()) return true;
  if (call.has(KOPS_CHECK_INDICES) && call.device().capturing()) {
    unsupported("exec.flags: KOPS_CHECK_INDICES reads device memory, which graph capture forbids");
  }
  return call.has(KOPS_CHECK_INDICES);
}

const char* form_of(const Sequences& side) {
  if (side.packed) return "packed";
  return side.uniform() ? "whole" : "padded";
}

void describe(const AttentionProblem& problem, TuningKey& key) {
  key.size("batch", problem.batch)
      .exact("heads", concat(problem.heads, "/", problem.kv_heads))
      .exact("head_size", concat(problem.head_size, "/", problem.value_size))
      .size("q_len", problem.queries.expected_length)
      .size("k_len", problem.keys.expected_length)
      .exact("queries", form_of(problem.queries))
      .exact("keys", form_of(problem.keys))
      .operand("q", problem.q)
      .operand("k", problem.k)
      .operand("v", problem.v)
      .operand("out", problem.out)
      .operand("bias", problem.bias)
      .operand("mask", problem.mask)
      .feature("alibi", problem.alibi_slopes.present)
      .feature("softcap", problem.softcap != 0);
  if (problem.page_table) key.exact("page_size", problem.page_size);
  if (problem.window_left != kUnbounded) key.size("left", problem.window_left);
  if (problem.window_right != kUnbounded) key.size("right", problem.window_right);
}

}  // namespace

void attention(const DLTensor* q_given, const DLTensor* k_given, const DLTensor* v_given,
               const DLTensor* out_given, const DLTensor* lse_given,
               const kops_attention_opts& opts, const kops_exec& exec) {
  Call call("attention", exec);
  AttentionArguments args{
      .q = call.tensor("q", q_given),
      .k = call.tensor("k", k_given),
      .v = call.tensor("v", v_given),
      .out = call.tensor("out", out_given),
      .lse = call.optional_tensor("lse", lse_given),
      .bias = call.optional_tensor("bias", opts.bias),
      .mask = call.optional_tensor("mask", opts.mask),
      .alibi_slopes = call.optional_tensor("alibi_slopes", opts.alibi_slopes),
      .sinks = call.optional_tensor("sinks", opts.sinks),
      .queries = {call.optional_tensor("q_starts", opts.q_starts),
                  call.optional_tensor("q_lens", opts.q_lens)},
      .keys = {call.optional_tensor("k_starts", opts.k_starts),
               call.optional_tensor("k_lens", opts.k_lens)},
      .page_table = call.optional_tensor("page_table", opts.page_table),
  };
  const Tensor seed = call.optional_tensor("seed_tensor", opts.seed_tensor);

  AttentionProblem problem;
  check_types(args);
  read_operands(args, problem);
  read_batch_forms(args, opts, problem);
  read_scoring(args, opts, problem);
  check_overlap(args);
  check_dropout(opts, seed);
  if (should_check_indices(call)) check_indices(args, problem, call.device());

  const bool writes = !args.out.empty() || (args.lse && !args.lse.empty());
  if (!writes || problem.batch == 0) return dispatch_nothing(call);

  call.note(problem.scale, problem.softcap, problem.window_left, problem.window_right,
            problem.has_q_position, problem.q_position, problem.queries.expected_length,
            problem.keys.expected_length);
  const std::array<tune::Output, 2> outputs{{{&args.out}, {&args.lse}}};
  const auto written = std::span(outputs).first(args.lse ? 2 : 1);
  dispatch(call, ProblemSearch<AttentionProblem>(call, problem, written, describe));
}

}  // namespace kops::ops
