file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/simd/table\\.cpp$")
kops_add_part(kops_cpu ${sources})

set(KOPS_CPU_ISAS all CACHE STRING "The instruction sets to compile besides the baseline, or all")

# Compiles the SIMD layer into the namespace kops::cpu::<isa>, with the given definitions. The first
# set is the baseline, which every build has.
#
# No -m flag is passed. Highway's target pragmas widen only the code inside its namespace and ours,
# so an inline function shared with other files is baseline code whichever copy the linker keeps.
function(kops_add_instruction_set isa)
  if(built_sets AND NOT isa IN_LIST KOPS_CPU_ISAS AND NOT KOPS_CPU_ISAS STREQUAL "all")
    return()
  endif()
  set(built_sets "${built_sets}&${isa}::kInstructionSet," PARENT_SCOPE)
  kops_add_part(kops_simd_${isa} simd/table.cpp)
  target_link_libraries(kops_simd_${isa} PRIVATE kops_highway)
  # Highway's debug assertions would need libhwy.
  target_compile_definitions(kops_simd_${isa} PRIVATE
    KOPS_ISA=${isa} HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0 ${ARGN})
  if(isa MATCHES "^neon" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Scheduling before register allocation hoists the microkernel's loads, and spills its sums.
    target_compile_options(kops_simd_${isa} PRIVATE -fno-schedule-insns)
  endif()
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  kops_add_instruction_set(baseline HWY_BASELINE_TARGETS=HWY_SSE2)
  kops_add_instruction_set(avx2 HWY_BASELINE_TARGETS=HWY_AVX2)
  kops_add_instruction_set(avx512 HWY_BASELINE_TARGETS=HWY_AVX3)
  kops_add_instruction_set(avx512_vnni HWY_BASELINE_TARGETS=HWY_AVX3_DL)
  kops_add_instruction_set(avx512_bf16 HWY_BASELINE_TARGETS=HWY_AVX3_ZEN4)
  target_compile_definitions(kops_cpu PRIVATE KOPS_X86_64)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  kops_add_instruction_set(neon HWY_BASELINE_TARGETS=HWY_NEON_WITHOUT_AES)
  kops_add_instruction_set(neon_dot HWY_BASELINE_TARGETS=HWY_NEON_WITHOUT_AES KOPS_ARM_SDOT)
  kops_add_instruction_set(neon_bf16
    HWY_BASELINE_TARGETS=HWY_NEON_WITHOUT_AES KOPS_ARM_SDOT KOPS_ARM_BFDOT)
  target_compile_definitions(kops_cpu PRIVATE KOPS_AARCH64)
else()
  # Register tiles are arrays of vectors, which need a fixed width of at least 128 bits.
  kops_add_instruction_set(baseline
    HWY_BROKEN_EMU128=0 "HWY_DISABLED_TARGETS=(HWY_ALL_SVE+HWY_RVV)")
endif()
set_source_files_properties(simd/select.cpp PROPERTIES
  COMPILE_DEFINITIONS "KOPS_BUILT_SETS=${built_sets}")
