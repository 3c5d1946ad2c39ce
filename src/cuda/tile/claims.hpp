// The counter from which the blocks of a persistent kernel claim their tiles.
#pragma once

#include "core/device.hpp"

namespace kops::cuda {

/// Queues its reset. Unlike a memset, this lets the kernel that follows start early.
void reset_claims(int* claimed, const Device& device);

}  // namespace kops::cuda
