#include "calls/dropout.hpp"

#include <cmath>

namespace kops_test {
namespace {

std::uint64_t split_mix(std::uint64_t state) {
  state += 0x9e3779b97f4a7c15;
  state ^= state >> 30;
  state *= 0xbf58476d1ce4e5b9;
  state ^= state >> 27;
  state *= 0x94d049bb133111eb;
  return state ^ state >> 31;
}

std::uint32_t scramble(std::uint64_t counter) {
  auto word = static_cast<std::uint32_t>(counter);
  word ^= word >> 16;
  word *= 0x7feb352d;
  word ^= word >> 15;
  return word * 0x846ca68b;
}

}  // namespace

std::uint32_t dropout_draw(std::uint64_t seed, std::int64_t b, std::int64_t h, std::int64_t i,
                           std::int64_t j) {
  const std::uint64_t head_key = split_mix(h + split_mix(b + split_mix(seed)));
  const std::uint64_t row = scramble(head_key + i);
  return scramble((row ^ row >> 16 ^ head_key >> 32) + j * std::uint64_t{0x9e3779b9});
}

double dropout_factor(double chance, std::uint32_t draw) {
  return draw < std::floor(chance * 0x1p32) ? 0 : 1 / (1 - chance);
}

}  // namespace kops_test
