#pragma once

#include <memory>

#include "core/device.hpp"

namespace kops::cpu {

std::unique_ptr<Device> open_device();

}  // namespace kops::cpu
