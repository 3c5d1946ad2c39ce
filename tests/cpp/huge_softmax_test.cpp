// Softmax and its gradient over more than 2^32 elements. The tensors repeat the rows of a small
// call, so that its reference serves. Their count is odd: an offset that wraps finds the wrong one.
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "calls/softmax.hpp"
#include "support/fixture.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

constexpr std::int64_t kPatternRows = 7;
constexpr std::int64_t kLength = 4096;
constexpr std::int64_t kPatternBytes = kPatternRows * kLength * 2;
constexpr std::int64_t kChunkPatterns = 128;
constexpr std::int64_t kChunkBytes = kChunkPatterns * kPatternBytes;
constexpr std::int64_t kChunks = (std::int64_t{1} << 33) / kChunkBytes + 2;
constexpr std::int64_t kBytes = kChunks * kChunkBytes;
/// The first, and one past each of 2^30, 2^31 and 2^32 elements.
constexpr std::array<std::int64_t, 4> kWatchedChunks{0, kChunks / 4 + 1, kChunks / 2 + 1,
                                                     kChunks - 1};

/// An f16 tensor of 8 GiB. On the CPU, all chunks but the watched ones share their memory.
class HugeTensor {
 public:
  explicit HugeTensor(const Array& pattern)
      : pattern_(pattern), device_(pattern.buffer().device()), memory_(allocate(device_, kBytes)) {
    tensor_ = *pattern.tensor();
    tensor_.data = memory_.get();
    tensor_.shape = shape_.data();
    if (device_ == Device::cpu) share_unwatched_chunks();
    reset();
  }

  DLTensor* tensor() { return &tensor_; }

  /// Makes it repeat what the test wrote to the pattern.
  void reset() const {
    if (device_ == Device::cuda) return repeat_pattern(memory_.get(), kBytes);
    for (const std::int64_t number : kWatchedChunks) {
      repeat_pattern(chunk(number), kChunkBytes);
    }
    repeat_pattern(chunk(1), kChunkBytes);  // and so all that are not watched
  }

  /// Puts the last rows of a chunk where the pattern's own results would be.
  void fetch(std::int64_t number) const {
    copy(pattern_.buffer().live() + pattern_.origin(), chunk(number + 1) - kPatternBytes,
         kPatternBytes);
  }

 private:
  [[nodiscard]] std::byte* chunk(std::int64_t number) const {
    return memory_.get() + number * kChunkBytes;
  }

  void copy(std::byte* to, const std::byte* from, std::int64_t size) const {
    if (device_ == Device::cuda) return gpu::copy(to, from, size);
    std::memcpy(to, from, size);
  }

  void repeat_pattern(std::byte* memory, std::int64_t size) const {
    copy(memory, pattern_.buffer().before() + pattern_.origin(), kPatternBytes);
    for (std::int64_t filled = kPatternBytes; filled < size; filled *= 2) {
      copy(memory + filled, memory, std::min(filled, size - filled));
    }
  }

  void share_unwatched_chunks() const {
    const int file = memfd_create("chunk", 0);
    bool mapped = ftruncate(file, kChunkBytes) == 0;
    for (std::int64_t number = 0; number < kChunks && mapped; ++number) {
      if (std::ranges::count(kWatchedChunks, number) != 0) continue;
      mapped = mmap(chunk(number), kChunkBytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED;
    }
    close(file);
    if (!mapped) throw std::runtime_error("cannot map a chunk");
  }

  Array pattern_;
  Device device_;
  std::shared_ptr<std::byte> memory_;
  Shape shape_{kChunks * kChunkPatterns * kPatternRows, kLength};
  DLTensor tensor_{.device = {kDLCPU, 0}};
};

class HugeSoftmax : public DeviceTest {
 protected:
  /// The pattern's inputs, and then its output.
  using Tensors = std::vector<HugeTensor>;

  static SoftmaxSpec pattern_spec() {
    return {.type = Type::f16, .shape = {kPatternRows, kLength}};
  }

  static void check_repeated(const Call& pattern,
                             kops_status (*invoke)(Tensors&, const kops_exec*)) {
#ifdef __SANITIZE_THREAD__
    GTEST_SKIP() << "ThreadSanitizer would shadow every chunk with memory of its own";
#endif
    Tensors tensors;
    tensors.reserve(pattern.inputs.size() + 1);
    try {
      for (const Array& input : pattern.inputs) {
        tensors.emplace_back(input);
      }
      tensors.emplace_back(pattern.outputs[0].output());
    } catch (const std::runtime_error& error) {
      if (!on_gpu()) throw;
      GTEST_SKIP() << "needs 8 GiB for each tensor: " << error.what();
    }

    const Call whole{.invoke = [&](const kops_exec* exec) { return invoke(tensors, exec); }};
    pattern.reset_outputs();
    for (const std::string& candidate : candidates_to_force(whole)) {
      tensors.back().reset();
      whole.start(make_exec(KOPS_TUNE_OFF, candidate.c_str()));
      if (on_gpu()) gpu::wait();
      for (const std::int64_t chunk : kWatchedChunks) {
        tensors.back().fetch(chunk);
        EXPECT_EQ(pattern.faults(), "") << candidate << ", in chunk " << chunk;
      }
    }
  }
};
KOPS_RUN_ON_EACH_DEVICE(HugeSoftmax);

TEST_P(HugeSoftmax, Forward) {
  check_repeated(prepare(device(), pattern_spec()), [](Tensors& tensors, const kops_exec* exec) {
    return kops_softmax(tensors[0].tensor(), tensors[1].tensor(), nullptr, exec);
  });
}

TEST_P(HugeSoftmax, Backward) {
  const Call pattern = prepare(device(), SoftmaxBackwardSpec{pattern_spec()});
  check_repeated(pattern, [](Tensors& tensors, const kops_exec* exec) {
    return kops_softmax_backward(tensors[0].tensor(), tensors[1].tensor(), tensors[2].tensor(),
                                 nullptr, exec);
  });
}

}  // namespace
}  // namespace kops_test
