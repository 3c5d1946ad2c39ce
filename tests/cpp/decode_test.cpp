// A few queries against a cache. Every unused slot and page holds NaN.
#include "calls/append.hpp"
#include "calls/attention.hpp"
#include "support/fixture.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

class Decode : public OperationTest<AttentionSpec> {
 protected:
  /// Checks one query and several, against a paged cache and a contiguous one.
  static void check_variants(AttentionSpec spec) {
    const Shape lens{700, 0, 131};
    spec.heads = 8;
    spec.kv_heads = 2;
    for (const int queries : {1, 5}) {
      spec.type = queries == 1 ? Type::bf16 : Type::f16;
      spec.head_size = queries == 1 ? 128 : 64;
      spec.queries = batched(3, queries);
      for (const Sequences& keys : {paged(16, lens), right_padded(704, lens)}) {
        spec.keys = keys;
        check(spec);
      }
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(Decode);

TEST_P(Decode, OneTile) {
  for (const Sequences& keys : {batched(1, 64), paged(16, {64})}) {
    check({.queries = batched(1, 1), .keys = keys, .heads = 1});
    check({.queries = batched(1, 1), .keys = keys, .heads = 4, .kv_heads = 1, .head_size = 128});
  }
}

TEST_P(Decode, HeadsAndQueries) {
  const Shape lens{301, 3};
  for (const auto& [heads, kv_heads] : {std::pair{32, 8}, {28, 4}, {8, 1}, {8, 8}}) {
    for (int queries = 1; queries <= 8; ++queries) {
      check({.type = kHalfTypes[queries / 2 % 2],
             .queries = batched(2, queries),
             .keys = queries % 2 == 1 ? paged(16, lens) : right_padded(301, lens),
             .heads = heads,
             .kv_heads = kv_heads,
             .head_size = queries % 3 == 1 ? 128 : 64,
             .causal = true});
    }
  }
}

TEST_P(Decode, PageSizesAndLengths) {
  const Shape lens{0, 1, 63, 64, 65, 257, 1001};
  for (const Sequences& keys : {paged(1, lens), paged(5, lens), paged(16, lens), paged(256, lens),
                                right_padded(1001, lens), left_padded(1001, lens), packed(lens)}) {
    for (const Type type : {Type::f16, Type::f32}) {
      check({.type = type, .queries = batched(7, 1), .keys = keys, .heads = 8, .kv_heads = 1});
    }
  }
}

TEST_P(Decode, EveryHeadSize) {
  const std::vector<std::pair<int, int>> sizes{{8, 8},     {32, 32},   {80, 80},   {96, 96},
                                               {160, 160}, {256, 256}, {192, 128}, {64, 256}};
  for (const auto& [head_size, value_size] : sizes) {
    check({.queries = batched(2, 2),
           .keys = paged(16, {600, 45}),
           .heads = 4,
           .kv_heads = 1,
           .head_size = head_size,
           .value_size = value_size,
           .causal = true});
  }
}

// On the CPU a task takes several key heads, and 11 do not divide evenly.
TEST_P(Decode, ManyKeyHeadsInEveryType) {
  for (const Type type : kFloatTypes) {
    const bool wide = type == Type::f32 || type == Type::f64;
    check({.type = type,
           .queries = padded(2, {0, 1, 2}, {2, 1, 0}),
           .keys = wide ? right_padded(300, {300, 17, 40}) : paged(5, {300, 17, 40}),
           .heads = 22,
           .kv_heads = 11,
           .head_size = wide ? 16 : 24,
           .causal = true,
           .sinks = Operand{{22}}});
  }
}

TEST_P(Decode, WindowsOfSeveralQueriesEndInDifferentTiles) {
  for (const int left : {0, 125, 1021}) {
    check({.type = Type::f32,
           .queries = batched(1, 8),
           .keys = batched(1, 1100),
           .head_size = 20,
           .softcap = 4,
           .causal = true,
           .window_left = left});
  }
}

TEST_P(Decode, RaggedQueries) {
  for (const Sequences& queries : {packed({1, 0, 8, 3}), scattered({4, 1, 1, 2}),
                                   padded(4, {0, 1, 4, 2}, {4, 2, 0, 1}), packed({1, 1, 1, 90})}) {
    check({.queries = queries,
           .keys = paged(16, {500, 40, 5, 129}),
           .heads = 8,
           .kv_heads = 2,
           .causal = true});
  }
}

TEST_P(Decode, Windows) {
  for (const int left : {0, 100, 513}) {
    check_variants({.causal = true, .window_left = left});
  }
  check_variants({.window_left = 30, .window_right = 70, .q_position = 200});
}

TEST_P(Decode, SinksCountOnceHoweverTheKeysAreSplit) {
  check_variants({.sinks = Operand{{8}}});
  check_variants({.causal = true, .window_left = 127, .sinks = Operand{{8}}, .lse = false});
}

TEST_P(Decode, ScoreOptions) {
  check_variants({.causal = true, .alibi_slopes = Operand{{3, 8}}});
  check_variants({.scale = -0.3, .softcap = 5});
  check_variants({.bias = Operand{{3, 8, 1, 704}}});
  check_variants({.mask = Operand{{3, 1, 1, 704}}});
  check_variants({.dropout = 0.4, .dropout_seed = 9});
}

TEST_P(Decode, HintsAndViews) {
  check_variants({.max_k_len = 1});
  check_variants({.max_k_len = 1000000});
  check_variants({.k_layout = kHeadsFirst, .v_layout = kHeadsFirst, .index_type = Type::i64});
}

TEST_P(Decode, ManySequences) {
  check({.queries = batched(150, 1),
         .keys = paged(16, ragged_lengths(150, 150)),
         .heads = 8,
         .kv_heads = 2});
}

TEST_P(Decode, LongCachesHuge) {
  check({.type = Type::bf16,
         .queries = batched(1, 1),
         .keys = paged(16, {4096}),
         .heads = 32,
         .kv_heads = 8,
         .head_size = 128});
  check({.queries = batched(1, 4),
         .keys = batched(1, 20000),
         .heads = 8,
         .kv_heads = 1,
         .head_size = 128,
         .causal = true});
  check({.queries = batched(4, 1),
         .keys = paged(256, {20000, 1, 0, 7777}),
         .heads = 7,
         .kv_heads = 1,
         .sinks = Operand{{7}}});
}

/// A paged cache that starts as a prefix of a finished one, and gains its next rows at each step.
class GrowingCache {
 public:
  static constexpr std::int64_t kStepRows = 4;

  GrowingCache(Device device, const Shape& first_lens, std::int64_t steps)
      : device_(device), lens_(first_lens) {
    Shape last_lens = first_lens;
    for (std::int64_t& length : last_lens) {
      length += steps * kStepRows;
    }
    spec_ = {.queries = batched(std::ssize(lens_), kStepRows),
             .keys = paged(16, last_lens),
             .heads = 4,
             .kv_heads = 1,
             .causal = true};
    finished_ = make_tensors(device, spec_);
    tokens_ = locate_tokens(spec_.key_sequences(), finished_.page_table);

    const Shape rows = token_shape(spec_.queries, 1, spec_.head_size);
    appended_ = {.k = Array::input(device, spec_.type, rows),
                 .v = Array::input(device, spec_.type, rows),
                 .cache_lens = Array::indices(device, Type::i32, lens_),
                 .page_table = finished_.page_table,
                 .k_cache = prefix_of(finished_.k),
                 .v_cache = prefix_of(finished_.v)};
  }

  /// Uploads the next rows and lengths, and returns the attention that must follow.
  Call next_step() {
    stage(finished_.k, appended_.k);
    stage(finished_.v, appended_.v);
    appended_.cache_lens.fill([&](std::int64_t b) { return static_cast<double>(lens_[b]); });
    appended_.cache_lens.buffer().upload();
    for (std::int64_t& length : lens_) {
      length += kStepRows;
    }
    finished_.k_lens.fill([&](std::int64_t b) { return static_cast<double>(lens_[b]); });
    spec_.keys = paged(16, lens_);
    return prepare(device_, spec_, finished_);
  }

  void append_and_attend(const kops_exec& exec) const {
    kops_exec unforced = exec;
    unforced.kernel = nullptr;
    EXPECT_EQ(append(appended_, &unforced), KOPS_OK) << kops_last_error();
    const kops_attention_opts opts = make_options(spec_, finished_);
    EXPECT_EQ(
        kops_attention(finished_.q.tensor(), appended_.k_cache.tensor(), appended_.v_cache.tensor(),
                       finished_.out.tensor(), finished_.lse.tensor(), &opts, &exec),
        KOPS_OK)
        << kops_last_error();
  }

 private:
  [[nodiscard]] Array prefix_of(const Array& finished) const {
    const std::vector<double> values = finished.values();
    Array cache = Array::output(device_, spec_.type, finished.shape());
    cache.fill([&](std::int64_t i) { return values[i]; });
    fill_unused_rows(cache, locate_tokens(paged(16, lens_), finished_.page_table), kNan);
    cache.buffer().upload();
    return cache;
  }

  void stage(const Array& finished, const Array& rows) const {
    const std::vector<double> values = finished.values();
    const std::int64_t size = spec_.head_size;
    rows.fill([&](std::int64_t i) {
      const std::int64_t b = i / size / kStepRows;
      return values[tokens_[b][lens_[b] + i / size % kStepRows] * size + i % size];
    });
    rows.buffer().upload();
  }

  Device device_;
  Shape lens_;
  AttentionSpec spec_;
  AttentionTensors finished_;
  TokenRows tokens_;
  AppendTensors appended_;
};

// On the GPU, the first step is captured and every step is a replay.
TEST_P(Decode, AppendAndAttendAsTheLengthsGrow) {
  constexpr int kSteps = 5;
  const Shape lens{0, 57, 1015};
  const std::shared_ptr<void> stream = on_gpu() ? gpu::make_stream() : nullptr;
  for (const std::string& candidate :
       candidates_to_force(GrowingCache(device(), lens, kSteps).next_step())) {
    GrowingCache cache(device(), lens, kSteps);
    kops_exec exec = make_exec(KOPS_TUNE_OFF, candidate.c_str());
    exec.stream = stream.get();
    std::function<void()> run = [&] { cache.append_and_attend(exec); };
    if (on_gpu()) run = gpu::capture(stream.get(), run);
    for (int step = 0; step < kSteps; ++step) {
      const Call expected = cache.next_step();
      expected.reset_outputs();
      run();
      const std::string faults = expected.faults(stream.get());
      EXPECT_EQ(faults, "") << "<" << candidate << "> step " << step << " " << expected.label;
      if (!faults.empty()) break;
    }
  }
}

}  // namespace
}  // namespace kops_test
