// Random calls of every operation, on every candidate, against f64. A case depends on its seed
// alone. A run takes KOPS_TEST_CASES seeds from KOPS_TEST_SEED on, and each seed falls to one test.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <map>

#include "calls/random_specs.hpp"
#include "support/fixture.hpp"
#include "support/gpu.hpp"

namespace kops_test {
namespace {

using Operation = Call (*)(Device, Draw&);

template <auto kRandomSpec>
Call drawn(Device device, Draw& draw) {
  return prepare(device, kRandomSpec(draw));
}

/// The operations take turns at the seeds. Those with more kernels have more turns.
constexpr std::array<Operation, 20> kTurns{
    drawn<random_add>,
    drawn<random_matmul>,
    drawn<random_matmul>,
    drawn<random_matmul>,
    drawn<random_softmax>,
    drawn<random_softmax>,
    drawn<random_softmax_backward>,
    drawn<random_attention>,
    drawn<random_attention>,
    drawn<random_attention>,
    drawn<random_attention_backward>,
    drawn<random_attention_backward>,
    drawn<random_merge>,
    drawn<random_append>,
    drawn<random_sparse_matmul>,
    drawn<random_sparse_matmul>,
    drawn<random_sparse_softmax>,
    drawn<random_sparse_softmax_backward>,
    drawn<random_sparse_attention>,
    drawn<random_sparse_attention_backward>,
};

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* value = std::getenv(name);
  if (value == nullptr) return fallback;
  const std::string digits = value;
  if (digits.empty() || digits.find_first_not_of("0123456789") != std::string::npos) {
    throw std::invalid_argument(text(name, ": expected a whole number, got '", digits, "'"));
  }
  return std::stoull(digits);
}

/// The command that runs this case of the current test, and no other.
std::string command_for(Device device, std::uint64_t seed) {
  std::string command = text("KOPS_TEST_SEED=", seed, " KOPS_TEST_CASES=1");
  if (std::int64_t threads = 0; device == Device::cpu && kops_num_threads(&threads) == KOPS_OK) {
    command += text(" KOPS_NUM_THREADS=", threads);
    if (const char* set = std::getenv("KOPS_CPU_ISA")) command += text(" KOPS_CPU_ISA=", set);
  }
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  return text(command, " kops_tests --gtest_filter=", test.test_suite_name(), ".", test.name());
}

/// Prints a message if the process crashes while this lives. The crash then takes its usual course.
class LastWords {
 public:
  explicit LastWords(std::string words) {
    message = std::move(words);
    struct sigaction action{};
    action.sa_handler = [](int) {
      std::ignore = write(STDERR_FILENO, message.data(), message.size());
      restore();
    };
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], &action, &previous[i]);
    }
  }
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords() { restore(); }

 private:
  static void restore() {
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], &previous[i], nullptr);
    }
  }

  static constexpr std::array kSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  static inline std::array<struct sigaction, kSignals.size()> previous;
  static inline std::string message;
};

class Property : public DeviceTest {
 protected:
  void check_cases(Operation operation) {
    constexpr std::uint64_t kUsualCases = 1000;
    const std::uint64_t first = setting("KOPS_TEST_SEED", 0);
    const std::uint64_t count = setting("KOPS_TEST_CASES", kUsualCases);
    for (std::uint64_t seed = first; seed - first < count && !gpu::lost(); ++seed) {
      if (kTurns[seed % kTurns.size()] == operation) check_case(operation, seed);
    }

    constexpr int kEnoughToJudge = 40;
    if (cases_ >= kEnoughToJudge && !gpu::lost() && (!on_gpu() || gpu::has_fast_kernels())) {
      EXPECT_GE(4 * fast_cases_, cases_) << "too few cases reach a kernel other than generic";
    }
    if (const char* path = std::getenv("KOPS_TEST_COUNTS")) append_counts(path);
  }

 private:
  void check_case(Operation operation, std::uint64_t seed) {
    const std::string repeat = "\n  repeat it with: " + command_for(device(), seed);
    const LastWords last_words("A case crashed;" + repeat + "\n");
    try {
      Draw draw(seed);
      const auto flags =
          draw.pick<std::uint32_t>({0, 0, 0, KOPS_DETERMINISTIC, KOPS_CHECK_INDICES});
      Call call = operation(device(), draw);
      call.label += repeat;
      count(check_every_candidate(call, flags));
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what() << repeat;
    }
  }

  void count(const Report& report) {
    ++cases_;
    const bool fast = !report.kernel.empty() && kernel_of(report.kernel) != "generic";
    if (fast || lacks_cublaslt(report)) ++fast_cases_;
    std::string previous;
    for (const std::string& candidate : report.candidates) {
      if (kernel_of(candidate) != previous) ++kernel_cases_[previous = kernel_of(candidate)];
    }
  }

  /// For scripts/check-properties, which adds these lines up.
  void append_counts(const char* path) const {
    const std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
    std::string lines = text(test, " (all) ", cases_, "\n");
    for (const auto& [kernel, cases] : kernel_cases_) {
      lines += text(test, " ", kernel, " ", cases, "\n");
    }
    std::ofstream(path, std::ios::app) << lines;
  }

  int cases_ = 0;
  int fast_cases_ = 0;
  std::map<std::string, int> kernel_cases_;
};
KOPS_RUN_ON_EACH_DEVICE(Property);

TEST_P(Property, Add) {
  check_cases(drawn<random_add>);
}

TEST_P(Property, Matmul) {
  check_cases(drawn<random_matmul>);
}

TEST_P(Property, Softmax) {
  check_cases(drawn<random_softmax>);
}

TEST_P(Property, SoftmaxBackward) {
  check_cases(drawn<random_softmax_backward>);
}

TEST_P(Property, Attention) {
  check_cases(drawn<random_attention>);
}

TEST_P(Property, AttentionBackward) {
  check_cases(drawn<random_attention_backward>);
}

TEST_P(Property, Merge) {
  check_cases(drawn<random_merge>);
}

TEST_P(Property, Append) {
  check_cases(drawn<random_append>);
}

TEST_P(Property, SparseMatmul) {
  check_cases(drawn<random_sparse_matmul>);
}

TEST_P(Property, SparseSoftmax) {
  check_cases(drawn<random_sparse_softmax>);
}

TEST_P(Property, SparseSoftmaxBackward) {
  check_cases(drawn<random_sparse_softmax_backward>);
}

TEST_P(Property, SparseAttention) {
  check_cases(drawn<random_sparse_attention>);
}

TEST_P(Property, SparseAttentionBackward) {
  check_cases(drawn<random_sparse_attention_backward>);
}

}  // namespace
}  // namespace kops_test
