// Chooses the instruction set at run time.
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "cpu/simd/primitives.hpp"

#ifdef KOPS_X86_64
#include <cpuid.h>
#endif

namespace kops::cpu {
namespace {

struct Option {
  const InstructionSet* set;
  bool runs_here;
};

#ifdef KOPS_X86_64
/// Not every compiler's __builtin_cpu_supports knows this one.
bool has_f16c() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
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
  return {{&avx512::kInstructionSet, has_avx512},
          {&avx2::kInstructionSet, has_avx2},
          {&baseline::kInstructionSet, true}};
}
#else
std::vector<Option> options() {
  return {{&baseline::kInstructionSet, true}};
}
#endif

}  // namespace

const InstructionSet& select_instruction_set(std::string_view name) {
  std::vector<const char*> usable;
  bool known = false;
  for (const auto& [set, runs_here] : options()) {
    if (runs_here && (name.empty() || name == set->name)) return *set;
    if (runs_here) usable.push_back(set->name);
    known = known || name == set->name;
  }
  if (known) {
    unsupported("KOPS_CPU_ISA: this processor lacks ", name, "; it runs ", join(usable, ", "));
  }
  invalid("KOPS_CPU_ISA: expected one of ", join(usable, ", "), ", got \"", name, "\"");
}

}  // namespace kops::cpu
