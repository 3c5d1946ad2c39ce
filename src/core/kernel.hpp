// A kernel is one row of its device's table for an operation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace kops {

class Device;

// Only declared, so that a change to one operation does not rebuild the kernels of the others.
struct AddProblem;
struct AppendProblem;
struct AttentionBackwardProblem;
struct AttentionProblem;
struct DsdProblem;
struct MatmulProblem;
struct MergeProblem;
struct SddProblem;
struct SoftmaxBackwardProblem;
struct SoftmaxProblem;
struct SparseSoftmaxBackwardProblem;
struct SparseSoftmaxProblem;

constexpr std::size_t kWorkspaceAlignment = 256;

/// One way to run a kernel.
struct Config {
  /// Stored in tuning caches, so it must keep its meaning. No spaces. Empty for a kernel's only
  /// one.
  std::string name;
  /// Whatever the launcher needs to know.
  std::array<std::int64_t, 8> knobs{};
  std::size_t workspace_size = 0;
};

/// Answers are remembered by the call's shapes, strides, types, options and pointer alignments, so
/// `reject` and `configs` must depend on nothing else, and must not read the tensors.
template <class Problem>
struct Kernel {
  /// Stored in tuning caches, so it must keep its meaning.
  const char* name = nullptr;
  /// Why this kernel cannot run the problem, or null. Leave it out for one that takes anything.
  const char* (*reject)(const Problem&, const Device&) = nullptr;
  /// Best guess first. Leave it out for a kernel with nothing to choose.
  std::vector<Config> (*configs)(const Problem&, const Device&) = nullptr;
  /// `workspace` holds config.workspace_size dirty bytes, aligned to kWorkspaceAlignment.
  void (*launch)(const Problem&, const Config&, std::byte* workspace, const Device&) = nullptr;
  /// Far slower than the others, so the tuner times it only when none of them applies.
  bool fallback = false;
  /// For a kernel with more configs than it lists: the named one, if it fits the problem.
  std::optional<Config> (*restore)(const Problem&, std::string_view name, const Device&) = nullptr;
  /// For a kernel that wraps a library: its version, which becomes part of the cache key.
  std::string (*library_version)() = nullptr;
};

/// In order of preference.
template <class Problem>
using KernelTable = std::vector<const Kernel<Problem>*>;

using KernelTables =
    std::tuple<KernelTable<MatmulProblem>, KernelTable<AddProblem>, KernelTable<SoftmaxProblem>,
               KernelTable<AttentionProblem>, KernelTable<AttentionBackwardProblem>,
               KernelTable<MergeProblem>, KernelTable<AppendProblem>, KernelTable<SddProblem>,
               KernelTable<DsdProblem>, KernelTable<SparseSoftmaxProblem>,
               KernelTable<SparseSoftmaxBackwardProblem>, KernelTable<SoftmaxBackwardProblem>>;

/// Appends the kernel that another file of this namespace defines. No header declares it.
#define KOPS_ADD_KERNEL(tables, Problem, kernel)               \
  do {                                                         \
    extern const Kernel<Problem> kernel;                       \
    std::get<KernelTable<Problem>>(tables).push_back(&kernel); \
  } while (false)

}  // namespace kops
