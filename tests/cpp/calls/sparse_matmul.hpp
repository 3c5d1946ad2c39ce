#pragma once

#include "calls/pattern.hpp"
#include "support/call.hpp"

namespace kops_test {

enum class Product : std::uint8_t { sdd, dsd, dds };

inline constexpr std::array kProducts{Product::sdd, Product::dsd, Product::dds};

struct SparseMatmulSpec {
  /// The axes on which an input has size 1. A sparse one has all its heads regardless.
  struct Broadcast {
    bool batch = false, heads = false;
  };

  Product product = Product::sdd;
  Type type = Type::f16;
  Pattern pattern;
  std::int64_t batch = 1;
  /// For a shared pattern.
  std::int64_t heads = 1;
  /// The one that the pattern leaves open: k of SDD, n of DSD, m of DDS.
  std::int64_t extent = 40;
  bool transpose_sparse = false;
  bool tf32 = false;
  Broadcast a_broadcast, b_broadcast;
  /// Leaves out every tensor's leading axes of size 1.
  bool fewest_axes = false;
  Layout a_layout, b_layout, out_layout;
  /// On a GPU, `sm80_mma` must be a candidate, if the type is one for tensor cores.
  bool fast = false;
  std::uint64_t seed = 0;
};

/// kops_sparse_sdd, kops_sparse_dsd or kops_sparse_dds.
decltype(&kops_sparse_sdd) function_of(Product product);
const char* name_of(Product product);

Call prepare(Device device, const SparseMatmulSpec& spec);

}  // namespace kops_test
