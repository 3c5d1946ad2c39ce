// One head's grid, as a set of bits for each line.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "core/portable.hpp"

namespace kops::layout {

using Word = std::uint64_t;
using Bits = std::span<const Word>;
constexpr int kWordBits = 64;

/// The set bits of word_at(0) to word_at(count - 1). Spelled out, since std::popcount is a library
/// call on baseline x86-64; this counts within bytes, which vectorises, and adds those up seldom.
template <class WordAt>
std::int64_t count_bits(std::size_t count, const WordAt& word_at) {
  constexpr std::size_t kWordsInAByte = 30;
  std::int64_t total = 0;
  for (std::size_t first = 0; first < count; first += kWordsInAByte) {
    Word bytes = 0;
    for (std::size_t i = first; i < std::min(first + kWordsInAByte, count); ++i) {
      Word word = word_at(i);
      word -= word >> 1 & 0x5555555555555555;
      word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
      bytes += (word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f;
    }
    const Word pairs = (bytes & 0x00ff00ff00ff00ff) + (bytes >> 8 & 0x00ff00ff00ff00ff);
    total += static_cast<std::int64_t>(pairs * 0x0001000100010001 >> 48);
  }
  return total;
}

inline std::int64_t count_bits(Bits bits) {
  return count_bits(bits.size(), [&](std::size_t i) { return bits[i]; });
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
