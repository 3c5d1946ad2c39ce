// Stands in for gpu_cuda.cpp in a build without CUDA, where GPU tests are skipped.
#include <stdexcept>

#include "support/gpu.hpp"

namespace kops_test::gpu {

const std::string& absence() {
  static const std::string reason = "built without CUDA";
  return reason;
}

bool has_fast_kernels() {
  return false;
}

bool is_hopper() {
  return false;
}

bool lost() {
  return false;
}

std::byte* allocate(std::size_t /*size*/) {
  throw std::runtime_error(absence());
}

void release(std::byte* /*memory*/) noexcept {}

void copy(std::byte* /*to*/, const std::byte* /*from*/, std::size_t /*size*/) {
  throw std::runtime_error(absence());
}

void wait(void* /*stream*/) {
  throw std::runtime_error(absence());
}

std::shared_ptr<void> make_stream(bool /*blocking*/) {
  throw std::runtime_error(absence());
}

std::function<void()> capture(void* /*stream*/, const std::function<void()>& /*enqueue*/) {
  throw std::runtime_error(absence());
}

}  // namespace kops_test::gpu
