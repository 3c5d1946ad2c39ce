#include "cuda/measuring.hpp"

#include "cuda/element.cuh"
#include "cuda/launch.cuh"
#include "cuda/reduce.cuh"

namespace kops::cuda {
namespace {

constexpr int kThreads = 256;
/// Several times L2, so that it also keeps the GPU busy while the host enqueues the timed work.
constexpr int kBallastInCaches = 3;

/// Evicts by reading: writing would leave dirty lines for the timed kernel to write back.
/// The ballast is zero, so the store only keeps the loads alive.
__global__ void evict_cache(uint4* ballast, std::int64_t count) {
  unsigned seen = 0;
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    const uint4 words = ballast[i];
    seen |= words.x | words.y | words.z | words.w;
  }
  if (seen != 0) ballast[0].x = seen;
}

/// Doubles that are not negative order as their bits do.
__device__ void raise_to(double* maximum, double value) {
  value = reduce_lanes(value, Max{});
  if (threadIdx.x % kWarpSize != 0 || value <= *maximum) return;
  atomicMax(reinterpret_cast<long long*>(maximum), __double_as_longlong(value));
}

__global__ void find_difference(DType dtype, const std::byte* values, const std::byte* reference,
                                std::int64_t count, Difference* result) {
  Difference found;
  for (std::int64_t i = grid_thread(); i < count; i += grid_threads()) {
    const auto value = load_as<double>(values + i * size_of(dtype), dtype);
    const auto expected = load_as<double>(reference + i * size_of(dtype), dtype);
    // fmax passes over the NaN that two NaNs, or two equal infinities, give.
    const bool one_nan = isnan(value) != isnan(expected);
    found.error = fmax(found.error, one_nan ? kInfinity<double> : fabs(value - expected));
    if (isfinite(expected)) found.magnitude = fmax(found.magnitude, fabs(expected));
  }
  raise_to(&result->error, found.error);
  raise_to(&result->magnitude, found.magnitude);
}

Grid grid_over(std::int64_t count, const Device& device) {
  return {striding_blocks(ceil_div<std::int64_t>(count, 4 * kThreads), device), kThreads};
}

}  // namespace

Stopwatch::Stopwatch(const Device& device)
    : device_(device),
      ballast_size_(kBallastInCaches * device.info().l2_bytes),
      ballast_(make_buffer(device, ballast_size_)),
      start_(make_event()),
      stop_(make_event()) {
  device.zero(ballast_.get(), ballast_size_);
}

Stopwatch::Event Stopwatch::make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating an event");
  return {event, cudaEventDestroy};
}

double Stopwatch::time(const std::function<void()>& work) const {
  const RelaxedCapture relaxed;  // another thread may be capturing
  const auto count = static_cast<std::int64_t>(ballast_size_ / sizeof(uint4));
  // The later passes keep the GPU busy while the host enqueues a chain of short kernels.
  for (int pass = 0; pass < 3; ++pass) {
    launch(evict_cache, grid_over(count, device_), device_,
           reinterpret_cast<uint4*>(ballast_.get()), count);
  }
  check(cudaEventRecord(start_.get(), stream_of(device_)), "recording an event");
  work();
  check(cudaEventRecord(stop_.get(), stream_of(device_)), "recording an event");
  check(cudaEventSynchronize(stop_.get()), "timing a candidate");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "timing a candidate");
  return 1e-3 * milliseconds;
}

Difference compare_on_gpu(DType dtype, const std::byte* values, const std::byte* reference,
                          std::int64_t count, const Device& device) {
  Difference difference;
  if (count == 0) return difference;
  const Buffer result = make_buffer(device, sizeof(Difference));
  device.zero(result.get(), sizeof(Difference));
  launch(find_difference, grid_over(count, device), device, dtype, values, reference, count,
         reinterpret_cast<Difference*>(result.get()));
  device.download(reinterpret_cast<std::byte*>(&difference), result.get(), sizeof(Difference));
  return difference;
}

}  // namespace kops::cuda
