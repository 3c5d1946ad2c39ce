// Reads the structs that grow: the caller's may be older or newer than ours.
#pragma once

#include <kops/kops.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "core/error.hpp"

namespace kops::api {

/// A struct's name, and its size in the first release. These sizes never change.
template <class Struct>
struct Origin;

#define KOPS_STRUCT_ORIGIN(type, last_field)                                                    \
  template <>                                                                                   \
  struct Origin<type> {                                                                         \
    static constexpr const char* kName = #type;                                                 \
    static constexpr std::size_t kSize = offsetof(type, last_field) + sizeof(type::last_field); \
  }

// NOLINTBEGIN(bugprone-sizeof-expression): a last field may be a pointer
KOPS_STRUCT_ORIGIN(kops_report, declined_count);
KOPS_STRUCT_ORIGIN(kops_exec, report);
KOPS_STRUCT_ORIGIN(kops_system_info, failures);
KOPS_STRUCT_ORIGIN(kops_matmul_opts, tf32);
KOPS_STRUCT_ORIGIN(kops_softmax_opts, log);
KOPS_STRUCT_ORIGIN(kops_layout_info, blocks);
KOPS_STRUCT_ORIGIN(kops_sparse_matmul_opts, tf32);
KOPS_STRUCT_ORIGIN(kops_sparse_softmax_opts, nan_if_hidden);
KOPS_STRUCT_ORIGIN(kops_attention_opts, layout);
KOPS_STRUCT_ORIGIN(kops_append_kv_opts, page_table);
// NOLINTEND(bugprone-sizeof-expression)
#undef KOPS_STRUCT_ORIGIN

/// A larger size is an uninitialised field, and must not be used as a length to read.
constexpr std::size_t kMaxStructSize = 4096;

template <class Struct>
void check_struct_size(const char* argument, const Struct& given) {
  if (given.struct_size >= Origin<Struct>::kSize && given.struct_size <= kMaxStructSize) return;
  invalid(argument, ".struct_size: expected ", sizeof(Struct), " (sizeof(", Origin<Struct>::kName,
          "), which its KOPS_*_INIT macro sets), got ", given.struct_size);
}

/// The caller's struct at our size. Null, and fields that the caller lacks, read as zero.
template <class Struct>
Struct read_struct(const char* argument, const Struct* given) {
  Struct result{};
  if (given == nullptr) return result;
  check_struct_size(argument, *given);

  const auto* bytes = reinterpret_cast<const std::byte*>(given);
  for (std::size_t offset = sizeof(Struct); offset < given->struct_size; ++offset) {
    if (bytes[offset] == std::byte{0}) continue;
    unsupported(argument, ".struct_size: this libkops knows ", sizeof(Struct), " bytes of ",
                Origin<Struct>::kName, ", got ", given->struct_size, " with byte ", offset,
                " set; the option needs a newer libkops");
  }
  std::memcpy(&result, given, std::min(given->struct_size, sizeof(Struct)));
  return result;
}

}  // namespace kops::api
