// What kops finds out about this machine, once in each process.
#pragma once

#include <cstdint>
#include <type_traits>

#include "core/device.hpp"
#include "core/process_local.hpp"
#include "cpu/simd/primitives.hpp"

namespace kops::cpu {

struct Host {
  /// Reads KOPS_CPU_ISA, and throws if it is bad.
  Host();

  const InstructionSet& isa;
  /// Without the thread count, which may change: a call finds that in its Device.
  DeviceInfo info;
};

inline const Host& host() {
  return process_local<Host>();
}

/// The primitives for tiles of T.
template <class T>
const auto& simd() {
  if constexpr (std::is_same_v<T, float>) {
    return host().isa.f32;
  } else if constexpr (std::is_same_v<T, double>) {
    return host().isa.f64;
  } else {
    static_assert(std::is_same_v<T, std::int32_t>);
    return host().isa.i32;
  }
}

}  // namespace kops::cpu
