// The memory of one call. Each piece is an allocation of exactly the size that the library may
// touch, so that AddressSanitizer sees a single byte too many.
#pragma once

#include <kops/kops.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

namespace kops_fuzz {

using Shape = std::vector<std::int64_t>;
/// Unlike std::byte, the standard library compares and fills these with the C functions.
using Byte = std::uint8_t;
using Bytes = std::vector<Byte>;

/// The bytes that a tensor touches: `size` of them, of which `before` precede its first element.
struct Footprint {
  std::int64_t before = 0, size = 0;
};

/// Nothing for a descriptor that is malformed, or too large to run in a few milliseconds.
std::optional<Footprint> footprint_of(const DLTensor& tensor);

/// In row-major order. The tensor has a footprint.
std::vector<Byte*> elements_of(const DLTensor& tensor);

class Memory {
 public:
  /// Zeros that the library must not change, unless they are among the elements of an output.
  std::span<Byte> allocate(std::size_t size);

  template <class Value>
  Value* copy_of(std::span<const Value> values) {
    auto* copy = reinterpret_cast<Value*>(allocate(values.size_bytes()).data());
    std::ranges::copy(values, copy);
    return copy;
  }

  template <class Value>
  Value* keep(const Value& value) {
    return copy_of<Value>({&value, 1});
  }

  /// Takes the present contents as those before the call.
  void remember();
  [[nodiscard]] bool is_unchanged() const;

  /// The elements of an output, in whose place it puts what they held before the call.
  Bytes take_result(const DLTensor& output);

 private:
  std::deque<Bytes> pieces_, remembered_;
};

/// Values that are tame in every float type, or with `any_bits` also NaN and infinities.
void fill(std::span<Byte> bytes, std::uint64_t seed, bool any_bits);

}  // namespace kops_fuzz
