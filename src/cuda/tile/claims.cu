#include "cuda/launch.cuh"
#include "cuda/ptx/early_start.cuh"
#include "cuda/tile/claims.hpp"

namespace kops::cuda {
namespace {

/// The next kernel waits only for this one, so this must wait for the one before it, which may also
/// still be using the workspace.
__global__ void reset_counter(int* counter) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  *counter = 0;
}

}  // namespace

void reset_claims(int* claimed, const Device& device) {
  launch(reset_counter, {.threads = 1, .early_start = true}, device, claimed);
}

}  // namespace kops::cuda
