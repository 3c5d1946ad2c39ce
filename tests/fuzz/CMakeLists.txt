# Every build with tests describes these targets, so that clang-tidy parses them. Only clang, with
# KOPS_FUZZERS, compiles them: see scripts/fuzz.
add_compile_options(-Wno-missing-field-initializers)

add_library(kops_fuzz_support STATIC
  arguments.cpp
  attention_calls.cpp
  calls.cpp
  dense_calls.cpp
  memory.cpp
  sparse_calls.cpp
  trial.cpp
  ../cpp/support/files.cpp)
target_include_directories(kops_fuzz_support PUBLIC ../cpp "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(kops_fuzz_support PUBLIC kops::kops_static)

foreach(subject calls layouts cache)
  add_executable(${subject}_fuzzer ${subject}_fuzzer.cpp)
  target_link_libraries(${subject}_fuzzer PRIVATE kops_fuzz_support)
  target_link_options(${subject}_fuzzer PRIVATE -fsanitize=fuzzer)
  set_target_properties(${subject}_fuzzer PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endforeach()
