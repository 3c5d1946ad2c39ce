// Draws the arguments of one call: valid ones in any memory layout, now and then with one flaw.
#pragma once

#include <kops/kops.h>

#include <cstring>
#include <memory>

#include "choices.hpp"
#include "memory.hpp"

namespace kops_fuzz {

// As numbers where DLPack 0.6 has no name.
constexpr DLDataType kF16{kDLFloat, 16, 1}, kBf16{kDLBfloat, 16, 1}, kF32{kDLFloat, 32, 1},
    kF64{kDLFloat, 64, 1}, kI8{kDLInt, 8, 1}, kI32{kDLInt, 32, 1}, kI64{kDLInt, 64, 1},
    kU8{kDLUInt, 8, 1}, kBool{6, 8, 1}, kE4m3{10, 8, 1}, kE5m2{12, 8, 1};

enum class Mood : std::uint8_t {
  /// Only valid calls.
  sound,
  flawed,
  /// Also extents up to 2^62, which only a dry run can take.
  wild
};

class Arguments {
 public:
  Arguments(Choices& source, Mood mood) : choices(source), mood_(mood) {}

  Choices& choices;
  Memory memory;

  /// Whether to spoil the argument at hand.
  bool flaw();
  /// Whether the library must accept the call.
  [[nodiscard]] bool valid() const { return !flawed_ && backed_ && mood_ != Mood::wild; }
  /// Whether all tensors have the memory that they describe. Otherwise only a dry run is legal.
  [[nodiscard]] bool backed() const { return backed_; }
  [[nodiscard]] const std::vector<const DLTensor*>& outputs() const { return outputs_; }

  /// Mostly 1 to 4, as batches and heads are.
  std::int64_t count();
  /// Around the sizes of vectors and tiles.
  std::int64_t length();
  /// `usual`, unless flawed.
  std::int64_t integer(std::int64_t usual) { return flaw() ? choices.any_integer() : usual; }
  double real(double usual) { return flaw() ? choices.any_real() : usual; }

  DLTensor* input(const Shape& shape, DLDataType type);
  DLTensor* output(const Shape& shape, DLDataType type);
  /// An output that may be `twin` itself, in place.
  DLTensor* output_like(DLTensor* twin, const Shape& shape, DLDataType type);
  /// `values` are in row-major order, and leave any further elements arbitrary.
  DLTensor* integers(const Shape& shape, DLDataType type, const Shape& values);
  /// Keeps the layout until the call is over.
  const kops_layout* adopt(kops_layout* layout);

  /// A struct as an older, newer or careless caller would pass it.
  template <class Struct>
  Struct* sized(const Struct& fields) {
    return reinterpret_cast<Struct*>(
        resize({reinterpret_cast<const Byte*>(&fields), sizeof(fields)}));
  }

 private:
  enum class Repeats : std::uint8_t { allowed, never };

  std::int64_t maybe_huge(std::int64_t usual);
  DLTensor* tensor(Shape shape, DLDataType type, Repeats repeats);
  Shape draw_strides(const Shape& shape, Repeats repeats);
  void spoil(DLTensor& tensor, Shape& shape, Shape& strides);
  void place(DLTensor& tensor);
  Byte* resize(std::span<const Byte> fields);

  Mood mood_;
  bool flawed_ = false;
  bool backed_ = true;
  std::vector<std::span<Byte>> buffers_;
  std::vector<const DLTensor*> outputs_;
  std::unique_ptr<kops_layout, void (*)(kops_layout*)> layout_{nullptr, kops_layout_destroy};
};

/// Wraps around, as the product of wild extents may.
inline std::int64_t times(std::int64_t left, std::int64_t right) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(left) * right);
}

}  // namespace kops_fuzz
