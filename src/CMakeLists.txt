set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# What every source file of the library compiles against.
add_library(kops_internal INTERFACE)
target_include_directories(kops_internal INTERFACE . "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(kops_internal INTERFACE kops_dlpack Threads::Threads)

# Compiles a part of the library, once for both the shared and the static one.
function(kops_add_part name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE kops_internal)
  foreach(library kops kops_static)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${name}>)
  endforeach()
endfunction()

add_library(kops SHARED)
add_library(kops_static STATIC)
foreach(library kops kops_static)
  add_library(kops::${library} ALIAS ${library})
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
  target_link_libraries(${library}
    INTERFACE "$<BUILD_INTERFACE:kops_dlpack>"
    PRIVATE Threads::Threads)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME kops
    LINKER_LANGUAGE CXX
    ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endforeach()

# nodelete: worker threads and graph callbacks may outlive a dlclose().
set(version_script "${PROJECT_SOURCE_DIR}/cmake/kops.map")
target_link_options(kops PRIVATE
  "LINKER:--version-script=${version_script}" "LINKER:--no-undefined" "LINKER:-z,nodelete")
set_target_properties(kops PROPERTIES SOVERSION 1 LINK_DEPENDS "${version_script}")

# First, since its files take the longest.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-mstringop-strategy=libcall KOPS_HAS_STRINGOP_STRATEGY)
if(KOPS_CUDA)
  add_subdirectory(cuda)
else()
  kops_add_part(kops_no_cuda cuda/absent.cpp)
endif()
add_subdirectory(cpu)

file(GLOB sources CONFIGURE_DEPENDS api/*.cpp info/*.cpp layout/*.cpp tune/*.cpp)
list(FILTER sources EXCLUDE REGEX "/info/main\\.cpp$")
kops_add_part(kops_host ${sources})

file(GLOB sources CONFIGURE_DEPENDS ops/*.cpp)
kops_add_part(kops_ops ${sources})
# Every call clears and copies a few dozen small structs. GCC would use `rep stos` and `rep movs`
# for them, which take several times as long to start as the C library's functions take to finish.
if(KOPS_HAS_STRINGOP_STRATEGY)
  target_compile_options(kops_ops PRIVATE -mstringop-strategy=libcall)
endif()

add_executable(kops-info info/main.cpp)
target_link_libraries(kops-info PRIVATE kops)
set_target_properties(kops-info PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
