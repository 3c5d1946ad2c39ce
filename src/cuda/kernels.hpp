#pragma once

#include "core/device.hpp"

namespace kops::cuda {

const KernelTables& kernel_tables(Family family);

}  // namespace kops::cuda
