#pragma once

#include "core/kernel.hpp"

namespace kops::cuda {

const KernelTables& kernel_tables();

}  // namespace kops::cuda
