find_package(GTest REQUIRED)
include(GoogleTest)

# Cases name only the fields that they set.
add_compile_options(-Wno-missing-field-initializers)

# Tensors and the f64 references, where the time of a run goes.
file(GLOB calls CONFIGURE_DEPENDS calls/*.cpp)
add_library(kops_test_support STATIC
  ${calls}
  support/accuracy.cpp
  support/array.cpp
  support/buffer.cpp
  support/call.cpp
  support/files.cpp
  support/layout.cpp
  support/parallel.cpp
  support/types.cpp)
target_include_directories(kops_test_support PUBLIC .)
target_compile_options(kops_test_support PRIVATE -O2 -ftree-vectorize -fopenmp-simd)
target_link_libraries(kops_test_support PUBLIC kops::kops Threads::Threads)
if(KOPS_CUDA)
  target_sources(kops_test_support PRIVATE support/gpu_cuda.cpp)
  target_link_libraries(kops_test_support PRIVATE CUDA::cudart_static)
else()
  target_sources(kops_test_support PRIVATE support/gpu_absent.cpp)
endif()

set(internal_sources
  "${PROJECT_SOURCE_DIR}/src/cpu/cgroup.cpp"
  "${PROJECT_SOURCE_DIR}/src/layout/planner.cpp"
  "${PROJECT_SOURCE_DIR}/src/layout/teams.cpp"
  "${PROJECT_SOURCE_DIR}/src/tune/rounds.cpp")

set(KOPS_TEST_FILES "*_test.cpp" CACHE STRING "The files of tests/cpp to compile, as patterns")
file(GLOB tests CONFIGURE_DEPENDS ${KOPS_TEST_FILES})
add_executable(kops_tests
  ${tests}
  header_in_c.c
  support/allocations.cpp
  support/cache_fixture.cpp
  support/child_process.cpp
  support/fixture.cpp
  support/main.cpp
  support/refusal_fixture.cpp
  ${internal_sources})
set_source_files_properties(header_in_c.c PROPERTIES
  COMPILE_OPTIONS "-std=c99;-pedantic-errors;-Werror=padded")
# The tests that look inside the library.
set_source_files_properties(
  cgroup_test.cpp gather_schedule_test.cpp gpu_code_test.cpp planner_test.cpp rounds_test.cpp
  schedule_test.cpp threads_test.cpp ${internal_sources}
  PROPERTIES INCLUDE_DIRECTORIES "${PROJECT_SOURCE_DIR}/src")
# Optimising lists of cases would cost far more time than it saves.
target_compile_options(kops_tests PRIVATE -O0)
target_link_libraries(kops_tests PRIVATE kops_test_support GTest::gtest ${CMAKE_DL_LIBS})
# With lib/ beside bin/, the binary runs wherever the two are copied.
set_target_properties(kops_tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
  BUILD_RPATH "$ORIGIN/../lib"
  BUILD_RPATH_USE_ORIGIN ON)

gtest_discover_tests(kops_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

# Beside the tests, and under a name that the loader does not find by itself.
if(KOPS_CUDA)
  add_library(old_driver MODULE mocks/old_driver.c)
  target_link_options(old_driver PRIVATE "LINKER:-soname,libcuda.so.1")
  set_target_properties(old_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  add_dependencies(kops_tests old_driver)
endif()
