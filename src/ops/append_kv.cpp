#include "core/append_problem.hpp"
#include "core/error.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/index_checks.hpp"
#include "ops/operations.hpp"
#include "ops/overlap.hpp"
#include "ops/strides.hpp"

namespace kops::ops {
namespace {

struct Arguments {
  Tensor k, v, cache_lens, k_cache, v_cache;
  SequenceArguments rows;
  Tensor page_table;
};

AppendProblem make_problem(const Arguments& args) {
  const auto& [k, v, cache_lens, k_cache, v_cache, rows, page_table] = args;
  require_float(k);
  for (const Tensor* same : {&v, &k_cache, &v_cache}) {
    expect_same_dtype(*same, k);
  }
  expect_rows_of_heads(k);
  expect_rows_of_heads(v);
  expect_shape(v, with_last(k.shape, v.shape[-1]), "that of k, but for the last axis");

  AppendProblem problem;
  problem.batch = count_sequences(k, rows, "starts");
  problem.heads = k.shape[-2];
  problem.head_size = k.shape[-1];
  problem.value_size = v.shape[-1];
  problem.rows = read_sequences(rows, problem.batch, k.shape[-3], is_packed(k), 0);
  expect_index_dtype(cache_lens);
  expect_shape(cache_lens, {problem.batch}, "one for each sequence");

  if (page_table) {
    problem.capacity = paged_rows(page_table, k_cache, problem.batch);
    problem.page_count = k_cache.shape[0];
    problem.page_size = k_cache.shape[1];
  } else {
    expect_entries(k_cache, problem.batch, k);
    problem.capacity = k_cache.shape[1];
  }
  const Dims cache_shape{k_cache.shape[0], k_cache.shape[1], problem.heads, problem.head_size};
  expect_shape(k_cache, cache_shape, "with the heads and head size of k");
  expect_shape(v_cache, with_last(cache_shape, problem.value_size),
               "that of k_cache, with v's last axis");
  if (problem.rows.uniform() && problem.batch > 0 && problem.rows.rows > problem.capacity) {
    invalid("k: expected at most the ", problem.capacity, " rows that a cache holds, got ",
            k.shape);
  }

  problem.k = strided<4>(k);
  problem.v = strided<4>(v);
  problem.k_cache = strided<4>(k_cache);
  problem.v_cache = strided<4>(v_cache);
  problem.cache_lens = strided<1>(cache_lens);
  problem.page_table = strided<2>(page_table);
  return problem;
}

void check_indices(const Arguments& args, const AppendProblem& problem, const Device& device) {
  const auto destinations = checked_destinations(
      args.cache_lens, checked_ranges(args.rows, problem.rows, "k", problem.batch, device),
      problem.capacity, device);
  if (!args.page_table) return;
  check_pages(args.page_table, args.k_cache, destinations, PageUse::write, device);
}

void describe(const AppendProblem& problem, TuningKey& key) {
  key.size("rows", problem.batch * problem.rows.expected_length * problem.heads)
      .exact("head_size", concat(problem.head_size, "/", problem.value_size))
      .operand("k", problem.k)
      .operand("k_cache", problem.k_cache);
}

}  // namespace

void append_kv(const AppendTensors& given, const kops_append_kv_opts& opts, const kops_exec& exec) {
  Call call("append_kv", exec);
  const Arguments args{
      call.tensor("k", given.k),
      call.tensor("v", given.v),
      call.tensor("cache_lens", given.cache_lens),
      call.tensor("k_cache", given.k_cache),
      call.tensor("v_cache", given.v_cache),
      {call.optional_tensor("starts", opts.starts), call.optional_tensor("lens", opts.lens)},
      call.optional_tensor("page_table", opts.page_table),
  };
  const AppendProblem problem = make_problem(args);
  for (const Tensor* cache : {&args.k_cache, &args.v_cache}) {
    expect_no_overlap(*cache, {&args.k, &args.v, &args.cache_lens, &args.rows.starts,
                               &args.rows.lens, &args.page_table});
  }
  expect_no_overlap(args.v_cache, {&args.k_cache});
  if (should_check_indices(call)) check_indices(args, problem, call.device());
  if (problem.batch == 0 || (args.k.empty() && args.v.empty())) return dispatch_nothing(call);

  const std::array<tune::Output, 2> outputs{{{&args.k_cache}, {&args.v_cache}}};
  dispatch(call, problem, outputs, describe);
}

}  // namespace kops::ops
