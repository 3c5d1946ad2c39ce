#pragma once

#include "core/kernel.hpp"

namespace kops::cpu {

const KernelTables& kernel_tables();

}  // namespace kops::cpu
