#include "ops/attention_arguments.hpp"

#include <cmath>

#include "core/error.hpp"
#include "ops/checks.hpp"
#include "ops/index_checks.hpp"
#include "ops/options.hpp"
#include "ops/overlap.hpp"
#include "ops/sparse_arguments.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

constexpr std::int64_t kUnbounded = AttentionProblem::kUnbounded;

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
}

void read_operands(const AttentionArguments& args, AttentionProblem& problem) {
  const Tensor& q = args.q;
  const Tensor& k = args.k;
  for (const Tensor* input : {&q, &k, &args.v}) {
    expect_rows_of_heads(*input);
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
  expect_lse_shape(args.lse, q);

  problem.q = strided<4>(q);
  problem.k = strided<4>(k);
  problem.v = strided<4>(args.v);
  problem.out = strided<4>(args.out);
  problem.lse = strided<3>(args.lse);
}

void read_batch_forms(AttentionArguments& args, const kops_attention_opts& opts,
                      AttentionProblem& problem) {
  problem.batch = count_sequences(args.q, args.queries, "q_starts");
  problem.queries = read_sequences(args.queries, problem.batch, args.q.shape[-3], is_packed(args.q),
                                   opts.max_q_len);

  const Tensor& k = args.k;
  std::int64_t key_rows = k.shape[-3];
  if (args.page_table) {
    if (!args.keys.lens) invalid("k_lens: expected lengths to go with page_table, got none");
    key_rows = paged_rows(args.page_table, k, problem.batch);
    problem.page_table = strided<2>(args.page_table);
    problem.page_count = k.shape[0];
    problem.page_size = k.shape[1];
    if (problem.page_count == 0) key_rows = 0;
  } else if (!is_packed(k)) {
    expect_entries(k, problem.batch, args.q);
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

/// As with a bias, its extent limits packed and paged sequences.
void fit_layout(const kops_layout& layout, const AttentionArguments& args,
                AttentionProblem& problem) {
  const kops_layout_info& info = layout.info();
  const auto blocks = [&](Sequences& side, std::int64_t given, bool ragged) {
    side.max_length = std::min(side.max_length, given * info.block_size);
    return ragged ? given : ceil_div(side.rows, info.block_size);
  };
  const Dims wanted{problem.heads, blocks(problem.queries, info.rows, problem.queries.packed),
                    blocks(problem.keys, info.columns, problem.keys.packed || problem.page_table)};
  if (wanted == Dims{info.shared != 0 ? problem.heads : info.heads, info.rows, info.columns})
    return;
  invalid("layout: expected a grid of ", wanted.without(0), " or ", wanted, " for q ", args.q.shape,
          " and k ", args.k.shape, ", got ", describe(layout));
}

std::int64_t read_bound(const char* name, const kops_optional_i64& bound) {
  if (bound.is_set == 0) return kUnbounded;
  if (bound.value < 0) invalid(name, ": expected 0 or more, or no bound, got ", bound.value);
  return std::min(bound.value, kUnbounded);
}

void read_scoring(const AttentionArguments& args, const kops_attention_opts& opts,
                  AttentionProblem& problem) {
  const auto channels = static_cast<double>(std::max<std::int64_t>(problem.head_size, 1));
  problem.scale = value_or(opts.scale, 1 / std::sqrt(channels));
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

Dropout read_dropout(const kops_attention_opts& opts, const Tensor& seed) {
  if (std::isnan(opts.dropout) || opts.dropout < 0 || opts.dropout >= 1) {
    invalid("dropout: expected at least 0 and less than 1, got ", opts.dropout);
  }
  expect_dtype(seed, {DType::i64});
  if (seed && seed.count() != 1) invalid("seed_tensor: expected one element, got ", seed.shape);
  return {static_cast<std::uint32_t>(std::ldexp(opts.dropout, 32)), 1 / (1 - opts.dropout),
          opts.seed, strided<1>(seed, {0})};
}

}  // namespace

AttentionArguments read_attention_tensors(Call& call, const AttentionTensors& given,
                                          const kops_attention_opts& opts) {
  return {
      .q = call.tensor("q", given.q),
      .k = call.tensor("k", given.k),
      .v = call.tensor("v", given.v),
      .out = call.tensor("out", given.out),
      .lse = call.optional_tensor("lse", given.lse),
      .bias = call.optional_tensor("bias", opts.bias),
      .mask = call.optional_tensor("mask", opts.mask),
      .alibi_slopes = call.optional_tensor("alibi_slopes", opts.alibi_slopes),
      .sinks = call.optional_tensor("sinks", opts.sinks),
      .queries = {call.optional_tensor("q_starts", opts.q_starts),
                  call.optional_tensor("q_lens", opts.q_lens)},
      .keys = {call.optional_tensor("k_starts", opts.k_starts),
               call.optional_tensor("k_lens", opts.k_lens)},
      .page_table = call.optional_tensor("page_table", opts.page_table),
      .seed = call.optional_tensor("seed_tensor", opts.seed_tensor),
  };
}

AttentionProblem read_attention(Call& call, AttentionArguments& args,
                                const kops_attention_opts& opts) {
  AttentionProblem problem;
  check_types(args);
  read_operands(args, problem);
  read_batch_forms(args, opts, problem);
  read_scoring(args, opts, problem);
  problem.dropout = read_dropout(opts, args.seed);
  call.note(problem.scale, problem.softcap, problem.window_left, problem.window_right,
            problem.has_q_position, problem.q_position, problem.queries.expected_length,
            problem.keys.expected_length, problem.dropout.threshold, opts.layout != nullptr);
  if (opts.layout != nullptr) {
    const kops_layout& layout = read_layout(call, opts.layout);
    fit_layout(layout, args, problem);
    problem.layout = layout_plan(call, layout).grid;
  }
  return problem;
}

void expect_apart_from_inputs(const Tensor& output, const AttentionArguments& args) {
  expect_no_overlap(output, {&args.q, &args.k, &args.v, &args.bias, &args.mask, &args.alibi_slopes,
                             &args.sinks, &args.queries.starts, &args.queries.lens,
                             &args.keys.starts, &args.keys.lens, &args.page_table, &args.seed});
}

void check_indices(const AttentionArguments& args, const AttentionProblem& problem,
                   KeyRanges key_ranges, const Device& device) {
  if (!problem.queries.uniform()) {
    const auto queries = checked_ranges(args.queries, problem.queries, "q", problem.batch, device);
    if (problem.queries.packed) expect_disjoint(queries, args.queries.starts);
  }
  if (args.page_table) {
    // Kernels see no rows in a cache without pages, but the fault to name is the page number.
    Sequences reach = problem.keys;
    reach.rows = paged_rows(args.page_table, args.k, problem.batch);
    if (problem.page_count == 0) reach.max_length = reach.rows;
    check_pages(args.page_table, args.k,
                checked_ranges(args.keys, reach, "page_table", problem.batch, device),
                PageUse::read, device);
  } else if (!problem.keys.uniform()) {
    const auto keys = checked_ranges(args.keys, problem.keys, "k", problem.batch, device);
    if (problem.keys.packed && key_ranges == KeyRanges::disjoint)
      expect_disjoint(keys, args.keys.starts);
  }
}

}  // namespace kops::ops
