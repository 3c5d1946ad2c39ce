// One head's grid, as a set of bits for each line.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "core/portable.hpp"

namespace kops::layout {

using Word = std::uint64_t;
using Bits = std::span<const Word>;
constexpr int kWordBits = 64;

/// Spelled out, since std::popcount is a library call on baseline x86-64, and this vectorises.
inline Word count_bits(Word word) {
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  word = (word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f;
  word += word >> 8;
  word += word >> 16;
  return (word + (word >> 32)) & 0x7f;
}

inline std::int64_t count_bits(Bits bits) {
  Word count = 0;
  for (const Word word : bits) {
    count += count_bits(word);
  }
  return static_cast<std::int64_t>(count);
}

/// Calls function(index) for each set bit, ascending.
template <class Function>
void for_each_bit(Bits bits, const Function& function) {
  for (std::size_t i = 0; i < bits.size(); ++i) {
    for (Word rest = bits[i]; rest != 0; rest &= rest - 1) {
      function(static_cast<int>(i) * kWordBits + std::countr_zero(rest));
    }
  }
}

class BitMatrix {
 public:
  BitMatrix(int lines, int width)
      : lines_(lines),
        width_(width),
        line_words_(ceil_div(width, kWordBits)),
        words_(lines * line_words_) {}

  [[nodiscard]] int lines() const { return lines_; }
  [[nodiscard]] int width() const { return width_; }
  [[nodiscard]] std::size_t line_words() const { return line_words_; }
  [[nodiscard]] Bits words() const { return words_; }
  [[nodiscard]] Bits line(int index) const {
    return words().subspan(index * line_words_, line_words_);
  }

  /// The word that holds bit `position` of a line.
  Word& word(int line, int position) { return words_[line * line_words_ + position / kWordBits]; }

  [[nodiscard]] BitMatrix transposed() const {
    BitMatrix result(width_, lines_);
    for (int index = 0; index < lines_; ++index) {
      const Word bit = Word{1} << (index % kWordBits);
      for_each_bit(line(index), [&](int position) { result.word(position, index) |= bit; });
    }
    return result;
  }

  bool operator==(const BitMatrix&) const = default;

 private:
  int lines_, width_;
  std::size_t line_words_;
  std::vector<Word> words_;
};

}  // namespace kops::layout
