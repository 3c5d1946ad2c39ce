#pragma once

#include <algorithm>
#include <cstring>

namespace kops {

/// Fills as much of a caller's struct as its `struct_size` says it has, and leaves that size alone.
template <class Struct>
void write_struct(Struct& destination, Struct filled) {
  filled.struct_size = destination.struct_size;
  std::memcpy(&destination, &filled, std::min(filled.struct_size, sizeof(filled)));
}

}  // namespace kops
