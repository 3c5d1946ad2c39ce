// Input that is cheap to describe and would be dear to walk. Each test runs in a child process that
// may take only a little more memory and processor time than it has when the test begins.
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>
#include <list>

#include "calls/samples.hpp"
#include "support/cache_fixture.hpp"
#include "support/child_process.hpp"
#include "support/outline.hpp"
#include "support/refusal_fixture.hpp"

namespace kops_test {
namespace {

constexpr std::int64_t power(int exponent) {
  return std::int64_t{1} << exponent;
}

/// In the parent, runs the child and returns false. In the child, sets the caps.
bool under_caps(Device device) {
  if (!is_child()) {
    ChildProcess().expect_success();
    return false;
  }
  // CUDA and cuBLASLt take much address space as they start, and some for each kernel.
  expect_right(prepare(device, tunable_matmul()), make_exec(KOPS_TUNE_CACHED));
  const rlim_t spare_bytes = device == Device::cuda ? power(32) : power(28);
  constexpr rlim_t kSpareSeconds = 60;

  const rlim_t bytes = std::stoull(read_file("/proc/self/statm")) * getpagesize() + spare_bytes;
  const rlim_t seconds = std::clock() / CLOCKS_PER_SEC + kSpareSeconds;
  [[maybe_unused]] const rlimit memory{bytes, bytes};
  const rlimit time{seconds, seconds};
#ifndef __SANITIZE_ADDRESS__  // It holds on to freed memory, and needs some of its own.
  EXPECT_EQ(setrlimit(RLIMIT_AS, &memory), 0);
#endif
  EXPECT_EQ(setrlimit(RLIMIT_CPU, &time), 0);
  return true;
}

class Oversize : public RefusalTest {
 protected:
  /// `array` seen with another shape, and with strides that are zero unless given.
  DLTensor* viewed(const DLTensor* array, const Shape& shape, Shape strides = {}) {
    strides.resize(shape.size());
    DLTensor& view = views_.emplace_back(*array);
    view.ndim = static_cast<int>(shape.size());
    view.shape = shapes_.emplace_back(shape).data();
    view.strides = shapes_.emplace_back(std::move(strides)).data();
    return &view;
  }

  DLTensor* index(Type type, const Shape& values) {
    return keep(Array::indices(device(), type, values));
  }

  DLTensor* outline(Type type, const Shape& shape) {
    return outlines_.emplace_back(device(), type, shape).tensor();
  }

  /// Unless it is beyond any memory, no candidate's workspace may have wrapped around.
  static void expect_planned(const std::function<kops_status(const kops_exec*)>& invoke) {
    const kops_exec dry = make_exec(KOPS_TUNE_CACHED, nullptr, KOPS_DRY_RUN);
    if (invoke(&dry) == KOPS_ERR_NO_MEMORY) return;
    const Call call{.invoke = invoke};
    for (const std::string& candidate : call.dry_run(make_exec(KOPS_TUNE_CACHED)).candidates) {
      EXPECT_LT(call.dry_run(make_exec(KOPS_TUNE_OFF, candidate.c_str())).workspace_size, power(62))
          << candidate;
    }
  }

 private:
  std::list<DLTensor> views_;
  std::list<Shape> shapes_;
  std::list<Outline> outlines_;
};
KOPS_RUN_ON_EACH_DEVICE(Oversize);

TEST_P(Oversize, TensorsAndNames) {
  if (!under_caps(device())) return;
  DLTensor* x = tensor({4});
  DLTensor deep = *x;
  deep.ndim = INT32_MAX;
  expect_unsupported(kops_softmax(&deep, x, nullptr, nullptr), "kops_softmax: x.ndim", {"16"});
  expect_invalid(kops_softmax(viewed(x, {power(30), power(29)}), x, nullptr, nullptr),
                 "kops_softmax: x.shape", {"2^58"});
  DLTensor* repeated = viewed(x, {power(29), power(29)});
  expect_invalid(kops_softmax(repeated, repeated, nullptr, nullptr), "kops_softmax: out",
                 {"overlap"});
  expect_unsupported(kops_merge_attention(&x, &x, SIZE_MAX, x, nullptr, nullptr),
                     "kops_merge_attention: count", {"32"});

  const std::string name(power(26), 'k');
  const kops_exec exec = make_exec(KOPS_TUNE_OFF, name.c_str());
  expect_invalid(kops_softmax(x, x, nullptr, &exec), "kops_softmax: exec.kernel", {"255"});
}

TEST_P(Oversize, Sequences) {
  if (!under_caps(device())) return;
  const kops_exec checked = make_exec(KOPS_TUNE_OFF, nullptr, KOPS_CHECK_INDICES);
  DLTensor* rows = tensor({4, 1, 8});
  DLTensor* zeros = viewed(indices({0}), {power(40)});
  kops_attention_opts opts = KOPS_ATTENTION_OPTS_INIT;
  opts.q_starts = opts.q_lens = zeros;
  expect_unsupported(kops_attention(rows, rows, rows, tensor({4, 1, 8}), nullptr, &opts, &checked),
                     "kops_attention: q_lens", {"2^26", "1099511627776"});

  DLTensor* empty = viewed(rows, {power(40), 0, 1, 8});
  expect_unsupported(kops_append_kv(empty, empty, zeros, empty, empty, nullptr, &checked),
                     "kops_append_kv: k", {"2^26"});
}

TEST_P(Oversize, PageTables) {
  if (!under_caps(device())) return;
  const kops_exec checked = make_exec(KOPS_TUNE_OFF, nullptr, KOPS_CHECK_INDICES);
  DLTensor* k_cache = tensor({2, 1, 1, 8});
  DLTensor* v_cache = tensor({2, 1, 1, 8});

  // Only the second sequence's pages are wrong.
  kops_attention_opts opts = KOPS_ATTENTION_OPTS_INIT;
  opts.page_table = viewed(indices({0, 7}), {2, power(40)}, {1, 0});
  opts.k_lens = index(Type::i64, {power(40), power(40)});
  expect_invalid(kops_attention(tensor({2, 1, 1, 8}), k_cache, v_cache, tensor({2, 1, 1, 8}),
                                nullptr, &opts, &checked),
                 "kops_attention: page_table[1, 0]", {"got 7"});

  kops_append_kv_opts append = KOPS_APPEND_KV_OPTS_INIT;
  append.page_table = viewed(indices({0}), {1, power(40)});
  DLTensor* rows = viewed(tensor({1}), {1, power(40), 1, 8});
  expect_invalid(kops_append_kv(rows, rows, indices({0}), k_cache, v_cache, &append, &checked),
                 "kops_append_kv: page_table", {"also takes"});
}

TEST_P(Oversize, DryRunsOfTheLargestTensors) {
  if (!under_caps(device())) return;
  // Each axis in turn is far longer than any memory.
  const auto each_axis_of = [](const Shape& usual) {
    std::vector<Shape> shapes(usual.size(), usual);
    for (std::size_t axis = 0; axis < usual.size(); ++axis) {
      shapes[axis][axis] = power(26);
      shapes.push_back(usual);
      shapes.back()[axis] = axis == 0 ? power(26) - 1 : power(36) + 8;
    }
    return shapes;
  };
  for (const Type type : {Type::f16, Type::f32}) {
    for (const Shape& sizes : each_axis_of({2, 64, 64, 64})) {
      SCOPED_TRACE(listed(sizes));
      const auto [batch, m, n, k] = std::tuple(sizes[0], sizes[1], sizes[2], sizes[3]);
      DLTensor* x = outline(type, sizes);
      DLTensor* lse = outline(Type::f32, {batch, n, m});
      expect_planned([&](const kops_exec* exec) {
        return kops_matmul(outline(type, {batch, m, k}), outline(type, {batch, k, n}),
                           outline(type, {batch, m, n}), nullptr, exec);
      });
      expect_planned([&](const kops_exec* exec) { return kops_add(x, x, x, exec); });
      expect_planned([&](const kops_exec* exec) { return kops_softmax(x, x, nullptr, exec); });
      expect_planned(
          [&](const kops_exec* exec) { return kops_attention(x, x, x, x, lse, nullptr, exec); });
      expect_planned([&](const kops_exec* exec) {
        return kops_attention_backward(x, x, x, x, x, lse, nullptr, x, x, x, nullptr, nullptr,
                                       nullptr, exec);
      });
    }
  }
}

/// Layouts are planned on the host.
class OversizeGrids : public Oversize {
 protected:
  static kops_status create(const DLTensor* grid) {
    kops_layout* layout = nullptr;
    const kops_status status = kops_layout_create(grid, 16, &layout);
    kops_layout_destroy(layout);
    return status;
  }
};
KOPS_RUN_ON(OversizeGrids, Device::cpu);

TEST_P(OversizeGrids, AreRefusedBeforeTheyAreStored) {
  if (!under_caps(device())) return;
  const Array ones = Array::input(device(), Type::u8, {65536});
  ones.fill(1);
  const DLTensor* row = keep(ones);
  const std::string subject = "kops_layout_create: grid";
  expect_unsupported(create(viewed(row, {power(29), power(29)})), subject, {"2^20"});
  expect_unsupported(create(viewed(row, {65536, 65536}, {0, 1})), subject, {"2^28"});
}

TEST_P(OversizeGrids, OfHeadsThatAreAlikeTakeTheRoomOfOne) {
  if (!under_caps(device())) return;
  const Array ones = Array::input(device(), Type::u8, {8192});
  ones.fill(1);
  const DLTensor* row = keep(ones);
  EXPECT_EQ(create(viewed(row, {power(24), 1, 1})), KOPS_OK) << kops_last_error();
  EXPECT_EQ(create(viewed(row, {4096, 1024, 1024}, {1, 0, 1})), KOPS_OK) << kops_last_error();
}

class OversizeEntries : public CacheTest {};
KOPS_RUN_ON(OversizeEntries, Device::cpu);

TEST_P(OversizeEntries, AreMisses) {
  if (!under_caps(device())) return;
  const Call call = prepare(device(), tunable_matmul());
  const std::filesystem::path entry = tune_new_entry(call);
  std::filesystem::resize_file(entry, power(36));  // a hole, which takes no disk
  use_directory(directory());
  expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);

  std::filesystem::remove(entry);
  std::filesystem::create_symlink("/dev/zero", entry);
  use_directory(directory());
  expect_origin(call, KOPS_TUNE_CACHED, KOPS_ORIGIN_DEFAULT);
}

}  // namespace
}  // namespace kops_test
