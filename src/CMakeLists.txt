set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# What every source file of the library compiles against.
add_library(kops_internal INTERFACE)
target_include_directories(kops_internal INTERFACE . "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(kops_internal INTERFACE kops_dlpack Threads::Threads)

set(operation_sources
  ops/add.cpp
  ops/append_kv.cpp
  ops/attention.cpp
  ops/attention_arguments.cpp
  ops/attention_backward.cpp
  ops/call.cpp
  ops/checks.cpp
  ops/create_layout.cpp
  ops/dispatch.cpp
  ops/dlpack_reader.cpp
  ops/index_checks.cpp
  ops/kernel_search.cpp
  ops/matmul.cpp
  ops/merge_attention.cpp
  ops/overlap.cpp
  ops/report.cpp
  ops/sequences.cpp
  ops/softmax.cpp
  ops/sparse_arguments.cpp
  ops/sparse_matmul.cpp
  ops/sparse_softmax.cpp)
# Every call clears and copies a few dozen small structs. GCC would use `rep stos` and `rep movs`
# for them, which take several times as long to start as the C library's functions take to finish.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mstringop-strategy=libcall KOPS_HAS_STRINGOP_STRATEGY)
if(KOPS_HAS_STRINGOP_STRATEGY)
  set_source_files_properties(${operation_sources} PROPERTIES
    COMPILE_OPTIONS -mstringop-strategy=libcall)
endif()

add_library(kops SHARED
  api/kops.cpp
  info/examine.cpp
  info/json.cpp
  info/matrix.cpp
  info/probes.cpp
  info/text.cpp
  info/trial.cpp
  layout/layout.cpp
  layout/planner.cpp
  layout/teams.cpp
  ${operation_sources}
  tune/entry_file.cpp
  tune/measure.cpp
  tune/plans.cpp
  tune/policy.cpp
  tune/stand_ins.cpp
  tune/store.cpp)
add_library(kops::kops ALIAS kops)
target_include_directories(kops PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(kops PUBLIC "$<BUILD_INTERFACE:kops_dlpack>" PRIVATE kops_internal)

# nodelete: worker threads and graph callbacks may outlive a dlclose().
set(version_script "${PROJECT_SOURCE_DIR}/cmake/kops.map")
target_link_options(kops PRIVATE
  "LINKER:--version-script=${version_script}" "LINKER:--no-undefined" "LINKER:-z,nodelete")
set_target_properties(kops PROPERTIES
  SOVERSION 1
  LINKER_LANGUAGE CXX
  LINK_DEPENDS "${version_script}"
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")

add_subdirectory(cpu)
if(KOPS_CUDA)
  add_subdirectory(cuda)
else()
  target_sources(kops PRIVATE cuda/absent.cpp)
endif()

add_executable(kops-info info/main.cpp)
target_link_libraries(kops-info PRIVATE kops)
set_target_properties(kops-info PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
