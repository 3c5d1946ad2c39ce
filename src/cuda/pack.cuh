// Runs of elements that move as vectors where they can, and one by one where they cannot: at a
// row's ends, and in operands that are strided or aligned otherwise than the result.
#pragma once

#include "cuda/element.cuh"

namespace kops::cuda {

template <class To, class From>
__device__ __forceinline__ To reinterpreted(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

/// Which elements of a pack exist: those whose position `first + e * step` is in [0, limit).
struct PackBounds {
  int first, step, limit;

  [[nodiscard]] __device__ __forceinline__ bool holds(int element) const {
    return static_cast<unsigned>(first + element * step) < static_cast<unsigned>(limit);
  }
};

/// `kSize` elements, in 4, 8, 16 or 32 bytes.
template <class Element, int kSize>
struct Pack {
  static constexpr int kBytes = kSize * sizeof(Element);
  /// Of each access.
  static constexpr int kAlignment = kBytes < kVectorBytes ? kBytes : kVectorBytes;

  Element values[kSize];

  __device__ __forceinline__ static Pack load(const std::byte* address) {
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] = reinterpret_cast<const Word*>(address)[i];
    }
    return reinterpreted<Pack>(words);
  }

  __device__ __forceinline__ void store(std::byte* address) const {
    Word words[kWords];
    std::memcpy(words, this, kBytes);
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      reinterpret_cast<Word*>(address)[i] = words[i];
    }
  }

  /// Elements `step` bytes apart. Those out of bounds are not read, and become `filler`.
  __device__ __forceinline__ static Pack gather(const std::byte* address, std::int64_t step,
                                                PackBounds bounds, Element filler) {
    Pack pack;
#pragma unroll
    for (int e = 0; e < kSize; ++e, address += step) {
      pack.values[e] = bounds.holds(e) ? *reinterpret_cast<const Element*>(address) : filler;
    }
    return pack;
  }

  __device__ __forceinline__ void scatter(std::byte* address, std::int64_t step,
                                          PackBounds bounds) const {
#pragma unroll
    for (int e = 0; e < kSize; ++e, address += step) {
      if (bounds.holds(e)) *reinterpret_cast<Element*>(address) = values[e];
    }
  }

 private:
  using Word =
      std::conditional_t<kBytes == 4, unsigned, std::conditional_t<kBytes == 8, uint2, uint4>>;
  static constexpr int kWords = kBytes / sizeof(Word);
};

}  // namespace kops::cuda
