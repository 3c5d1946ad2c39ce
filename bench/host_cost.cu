// The host time that a repeated call takes to enqueue, beside a bare launch of an empty kernel.
//
// The tensors are tiny and each burst of calls starts on an idle stream, so no call waits for room
// in the launch queue. Bursts of all the contenders take turns, and the figure is their median.
#include <cuda_runtime.h>
#include <kops/kops.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kCallsInBurst = 100;
constexpr int kRounds = 201;

__global__ void do_nothing() {}

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

void check(kops_status status) {
  if (status != KOPS_OK) throw std::runtime_error(kops_last_error());
}

/// A row-major f16 matrix of zeros on the GPU.
class Matrix {
 public:
  Matrix(std::int64_t rows, std::int64_t columns) : shape_{rows, columns}, strides_{columns, 1} {
    const std::size_t bytes = rows * columns * 2;
    check(cudaMalloc(&tensor_.data, bytes));
    check(cudaMemset(tensor_.data, 0, bytes));
  }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;
  ~Matrix() { cudaFree(tensor_.data); }

  DLTensor* tensor() { return &tensor_; }

 private:
  std::array<std::int64_t, 2> shape_, strides_;
  DLTensor tensor_{nullptr, {kDLCUDA, 0}, 2, {kDLFloat, 16, 1}, shape_.data(), strides_.data(), 0};
};

struct Contender {
  const char* name;
  std::function<void(const kops_exec&)> call;
  std::vector<double> microseconds{};

  void time_burst(const kops_exec& exec) {
    check(cudaDeviceSynchronize());
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < kCallsInBurst; ++i) {
      call(exec);
    }
    const std::chrono::duration<double, std::micro> spent =
        std::chrono::steady_clock::now() - start;
    microseconds.push_back(spent.count() / kCallsInBurst);
  }

  [[nodiscard]] double median() const {
    std::vector<double> sorted = microseconds;
    std::sort(sorted.begin(), sorted.end());
    return sorted[sorted.size() / 2];
  }

  /// The kernel that kops chooses, and its workspace.
  [[nodiscard]] std::string choice(kops_exec exec) const {
    kops_report report = KOPS_REPORT_INIT;
    exec.report = &report;
    call(exec);
    std::string kernel = report.kernel;
    if (report.workspace_size == 0) return kernel;
    return kernel + " with " + std::to_string(report.workspace_size) + " bytes of workspace";
  }
};

void run() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  kops_exec plain = KOPS_EXEC_INIT;
  plain.stream = stream;

  Matrix x(128, 128);
  Matrix y(128, 128);
  Matrix out(128, 128);
  Matrix few_rows(16, 128);
  Matrix few_rows_out(16, 128);
  const auto matmul = [&y](Matrix& a, Matrix& product) {
    return [&y, &a, &product](const kops_exec& exec) {
      check(kops_matmul(a.tensor(), y.tensor(), product.tensor(), nullptr, &exec));
    };
  };
  Contender bare{"bare launch", [&](const kops_exec&) { do_nothing<<<1, 32, 0, stream>>>(); }};
  std::vector<Contender> calls{
      {"add 128x128",
       [&](const kops_exec& exec) {
         check(kops_add(x.tensor(), y.tensor(), out.tensor(), &exec));
       }},
      {"softmax 128x128",
       [&](const kops_exec& exec) {
         check(kops_softmax(x.tensor(), out.tensor(), nullptr, &exec));
       }},
      {"matmul 16x128x128", matmul(few_rows, few_rows_out)},
      {"matmul 128x128x128", matmul(x, out)},
  };

  for (int round = 0; round < kRounds; ++round) {
    bare.time_burst(plain);
    check(cudaGetLastError());
    for (Contender& call : calls) {
      call.time_burst(plain);
    }
  }

  std::printf("%-20s %6s %6s  kernel\n", "host cost, f16", "us", "extra");
  std::printf("%-20s %6.2f\n", bare.name, bare.median());
  for (const Contender& call : calls) {
    std::printf("%-20s %6.2f %+6.2f  %s\n", call.name, call.median(), call.median() - bare.median(),
                call.choice(plain).c_str());
  }
  check(cudaStreamSynchronize(stream));
  check(cudaStreamDestroy(stream));
}

}  // namespace

int main() {
  try {
    run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "host_cost: %s\n", error.what());
    return 1;
  }
}
