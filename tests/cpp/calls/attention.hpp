#pragma once

#include "calls/pattern.hpp"
#include "calls/tokens.hpp"
#include "support/call.hpp"

namespace kops_test {

struct AttentionTensors {
  Array q, k, v, bias, mask, alibi_slopes, sinks;
  Array q_starts, q_lens, k_starts, k_lens, page_table, seed;
  Array out, lse;
  LayoutHandle layout;
};

struct AttentionSpec {
  Type type = Type::f16;
  Sequences queries;
  /// By default like the queries. Packed keys are then passed without indices of their own.
  std::optional<Sequences> keys;
  std::int64_t heads = 2;
  std::optional<std::int64_t> kv_heads;
  std::int64_t head_size = 64;
  std::optional<std::int64_t> value_size;
  std::optional<Pattern> pattern;

  std::optional<double> scale;
  double softcap = 0;
  bool causal = false;
  std::optional<std::int64_t> window_left, window_right, q_position;
  std::optional<Operand> bias, mask, alibi_slopes, sinks;
  double dropout = 0;
  std::uint64_t dropout_seed = 0;
  /// Passes the seed in a tensor, and a wrong one by value. It must then be under 2^53.
  bool seed_in_tensor = false;
  std::int64_t max_q_len = 0, max_k_len = 0;
  bool lse = true;

  Layout q_layout, k_layout, v_layout, out_layout, lse_layout, index_layout;
  Type index_type = Type::i32;
  /// q, k and v are slices of one tensor, along its heads.
  bool fused_qkv = false;
  /// What the rows of q, k and v outside every sequence hold.
  double unused_value = kNan;
  /// Changes the inputs' values before the reference sees them.
  std::function<void(const AttentionTensors&)> edit;
  /// On Hopper, `sm90_wgmma` must come first, or a decode kernel where there are few queries. With
  /// a pattern, `sm90_gather` must.
  bool fast = false;
  std::uint64_t seed = 0;

  [[nodiscard]] const Sequences& key_sequences() const { return keys ? *keys : queries; }
  [[nodiscard]] std::int64_t key_heads() const { return kv_heads.value_or(heads); }
  [[nodiscard]] std::int64_t value_channels() const { return value_size.value_or(head_size); }
};

/// The [rows, columns] of the smallest pattern that covers the spec's queries and keys.
Shape covering_grid(const AttentionSpec& spec, std::int64_t block_size);

/// With the spec's edit applied.
AttentionTensors make_tensors(Device device, const AttentionSpec& spec);
kops_attention_opts make_options(const AttentionSpec& spec, const AttentionTensors& tensors);
/// Gives the call the inputs and options that the forward and backward passes share.
void add_inputs(const AttentionSpec& spec, const AttentionTensors& tensors, Call& call);
/// Keeps the call off `generic` if its `rows`, the tensors of heads, all suit tensor cores, and on
/// Hopper's own kernel if the spec is `fast`.
void require_tensor_cores(const AttentionSpec& spec, const std::vector<Array>& rows, Call& call);

Call prepare(Device device, const AttentionSpec& spec, const AttentionTensors& tensors);
Call prepare(Device device, const AttentionSpec& spec);

}  // namespace kops_test
