// Chooses the instruction set at run time.
#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "cpu/simd/primitives.hpp"

#ifdef KOPS_X86_64
#include <cpuid.h>
#elif defined(KOPS_AARCH64)
#include <sys/auxv.h>
#endif

namespace kops::cpu {
namespace {

/// The sets of all architectures.
constexpr std::array kNames{"avx2", "avx512",   "avx512_vnni", "avx512_bf16",
                            "neon", "neon_dot", "neon_bf16"};

/// Those that this build has: see KOPS_CPU_ISAS in CMakeLists.txt.
constexpr std::array kBuilt{KOPS_BUILT_SETS};

struct Option {
  std::string_view name;
  bool runs_here;
};

#ifdef KOPS_X86_64
// Not every compiler's __builtin_cpu_supports knows these two.

bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
}

bool has_vaes() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_VAES) != 0;
}

/// Widest first. The features are those that Highway's targets enable; the built-in also checks
/// that the operating system saves the registers.
std::vector<Option> options() {
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
                        has_f16c();
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512cd") &&
                          __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const bool has_vnni =
      has_avx512 && __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vbmi") &&
      __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bitalg") &&
      __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("gfni") &&
      __builtin_cpu_supports("vpclmulqdq") && has_vaes();
  const bool has_bf16 = has_vnni && __builtin_cpu_supports("avx512bf16");
  return {{"avx512_bf16", has_bf16},
          {"avx512_vnni", has_vnni},
          {"avx512", has_avx512},
          {"avx2", has_avx2},
          {"baseline", true}};
}
#elif defined(KOPS_AARCH64)
std::vector<Option> options() {
  // The kernel's HWCAP_ASIMDDP and HWCAP2_BF16, which older C libraries do not name.
  constexpr unsigned long kDotBit = 1UL << 20, kBf16Bit = 1UL << 14;
  const bool has_dot = (getauxval(AT_HWCAP) & kDotBit) != 0;
  const bool has_bf16 = has_dot && (getauxval(AT_HWCAP2) & kBf16Bit) != 0;
  return {{"neon_bf16", has_bf16}, {"neon_dot", has_dot}, {"neon", true}};
}
#else
std::vector<Option> options() {
  return {{"baseline", true}};
}
#endif

/// Widest first, so the set that every processor of the architecture has comes last.
std::vector<const InstructionSet*> usable_sets() {
  std::vector<const InstructionSet*> usable;
  for (const Option& option : options()) {
    for (const InstructionSet* set : kBuilt) {
      if (option.runs_here && option.name == set->name) usable.push_back(set);
    }
  }
  return usable;
}

}  // namespace

const InstructionSet& select_instruction_set(std::string_view name) {
  const std::vector<const InstructionSet*> sets = usable_sets();
  if (name == "baseline") return *sets.back();
  std::vector<const char*> usable;
  for (const InstructionSet* set : sets) {
    if (name.empty() || name == set->name) return *set;
    usable.push_back(set->name);
  }
  for (const Option& option : options()) {
    if (!option.runs_here || option.name != name) continue;
    unsupported("KOPS_CPU_ISA: this build lacks ", name, "; it runs ", join(usable, ", "));
  }
  if (std::ranges::count(kNames, name) != 0) {
    unsupported("KOPS_CPU_ISA: this processor lacks ", name, "; it runs ", join(usable, ", "));
  }
  invalid("KOPS_CPU_ISA: expected one of ", join(usable, ", "), ", got \"", name, "\"");
}

}  // namespace kops::cpu
