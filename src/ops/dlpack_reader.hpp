#pragma once

#include <kops/kops.h>

#include "core/tensor.hpp"

namespace kops::ops {

/// Checks a DLTensor's type, shape and strides, and normalises them. Afterwards its element count
/// and every byte offset into it fit an int64_t with room to spare.
Tensor read_tensor(const char* name, const DLTensor& given);

}  // namespace kops::ops
