# Defines kops_dlpack, kops_highway and, for the tests, the GTest:: targets.
#
# Each comes from an installed copy that is new enough; else from conda-forge, when micromamba,
# mamba or conda is on the PATH; else from its release archive. Installed copies need no network.
include(FetchContent)

set(KOPS_DOWNLOAD_DIR "${PROJECT_BINARY_DIR}/downloads" CACHE PATH
  "Where dependencies that are not installed are kept")
option(KOPS_OFFLINE "Fail when a dependency is missing, instead of downloading it" OFF)

# Sets `result` to a prefix that holds the conda-forge package `name`, or to "" if that fails.
function(kops_get_conda_package name version result)
  set(prefix "${KOPS_DOWNLOAD_DIR}/${name}-${version}")
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  if(conda AND NOT KOPS_OFFLINE AND NOT EXISTS "${prefix}/complete")
    message(STATUS "Getting ${name} ${version} from conda-forge")
    file(REMOVE_RECURSE "${prefix}")
    execute_process(
      COMMAND "${conda}" create --yes --quiet --prefix "${prefix}" --no-deps
              --override-channels --channel conda-forge "${name}=${version}"
      RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
    if(status EQUAL 0)
      file(TOUCH "${prefix}/complete")
    else()
      message(WARNING "${conda} could not get ${name} ${version}:\n${log}")
    endif()
  endif()
  if(NOT EXISTS "${prefix}/complete")
    set(prefix "")
  endif()
  set(${result} "${prefix}" PARENT_SCOPE)
endfunction()

# Sets `result` to the "major.minor" that the headers beside `header` declare.
function(kops_read_version header result)
  cmake_path(REPLACE_FILENAME header base.h OUTPUT_VARIABLE sibling)  # Newer Highways keep it here.
  set(defines "")
  foreach(file IN ITEMS "${header}" "${sibling}")
    if(EXISTS "${file}")
      file(STRINGS "${file}" lines REGEX "^#define (DLPACK_[A-Z_]*VERSION|HWY_MAJOR|HWY_MINOR) ")
      string(APPEND defines "${lines}")
    endif()
  endforeach()
  if(defines MATCHES "MAJOR[A-Z_]* ([0-9]+).*MINOR[A-Z_]* ([0-9]+)")
    set(${result} "${CMAKE_MATCH_1}.${CMAKE_MATCH_2}" PARENT_SCOPE)
  elseif(defines MATCHES "DLPACK_VERSION 0?([0-9])0")  # Before 1.0, "60" meant 0.6.
    set(${result} "0.${CMAKE_MATCH_1}" PARENT_SCOPE)
  else()
    set(${result} 0 PARENT_SCOPE)
  endif()
endfunction()

# A find_path() validator. It reads the arguments of kops_header_library(), its caller.
function(kops_is_new_enough accepted directory)
  kops_read_version("${directory}/${arg_HEADER}" version)
  if(version VERSION_LESS arg_MINIMUM)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Defines the interface library `target`. The variable named by OVERRIDE chooses its directory.
function(kops_header_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg ""
    "HEADER;MINIMUM;OVERRIDE;CONDA_NAME;VERSION;URL;SHA256" "")

  set(root "${KOPS_DOWNLOAD_DIR}/${arg_CONDA_NAME}-${arg_VERSION}")
  set(include_dir "${${arg_OVERRIDE}}")
  if(NOT include_dir)
    unset(include_dir)
    # An earlier download comes first, so that switching options does not rebuild everything.
    find_path(include_dir "${arg_HEADER}" VALIDATOR kops_is_new_enough NO_CACHE
      HINTS "${root}/include" "${root}")
  endif()
  if(NOT include_dir AND KOPS_OFFLINE)
    message(FATAL_ERROR "No ${arg_HEADER} of version ${arg_MINIMUM} or later was found, and "
                        "KOPS_OFFLINE is ON. Set ${arg_OVERRIDE} or CMAKE_PREFIX_PATH.")
  endif()
  if(NOT include_dir)
    kops_get_conda_package(${arg_CONDA_NAME} ${arg_VERSION} conda_prefix)
    if(NOT conda_prefix)
      message(STATUS "No ${arg_HEADER} of version ${arg_MINIMUM} or later: fetching ${arg_URL}. "
                     "To build offline, set ${arg_OVERRIDE} or CMAKE_PREFIX_PATH.")
      # SOURCE_SUBDIR names no CMake project, so the archive is only unpacked.
      FetchContent_Declare(${target} URL "${arg_URL}" URL_HASH "SHA256=${arg_SHA256}"
        SOURCE_DIR "${root}" SOURCE_SUBDIR headers-only DOWNLOAD_EXTRACT_TIMESTAMP TRUE)
      FetchContent_MakeAvailable(${target})
    endif()
    find_path(include_dir "${arg_HEADER}" PATHS "${root}/include" "${root}"
      NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
  endif()
  get_filename_component(include_dir "${include_dir}" ABSOLUTE)

  if(NOT EXISTS "${include_dir}/${arg_HEADER}")
    message(FATAL_ERROR "${arg_OVERRIDE} is ${include_dir}, which has no ${arg_HEADER}")
  endif()
  kops_read_version("${include_dir}/${arg_HEADER}" version)
  if(version VERSION_LESS arg_MINIMUM)
    message(FATAL_ERROR "${include_dir}/${arg_HEADER} is version ${version}, "
                        "and this build needs ${arg_MINIMUM} or later")
  endif()
  message(STATUS "Using ${include_dir}/${arg_HEADER} (${version})")

  set(${target}_DIRECTORY "${include_dir}" CACHE INTERNAL "For tools that run outside CMake")
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE "${include_dir}")
endfunction()

if(KOPS_PYTHON)
  set(dlpack_minimum 1.2)  # The first with the C exchange API.
else()
  set(dlpack_minimum 0.6)
endif()
kops_header_library(kops_dlpack
  HEADER dlpack/dlpack.h MINIMUM ${dlpack_minimum} OVERRIDE KOPS_DLPACK_INCLUDE_DIR
  CONDA_NAME dlpack VERSION 1.3
  URL https://github.com/dmlc/dlpack/archive/v1.3.tar.gz
  SHA256 f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)

kops_header_library(kops_highway
  HEADER hwy/highway.h MINIMUM 1.2 OVERRIDE KOPS_HIGHWAY_INCLUDE_DIR
  CONDA_NAME libhwy VERSION 1.4.0
  URL https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
  SHA256 e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c)

if(KOPS_TESTS)
  find_package(GTest CONFIG QUIET)
  if(NOT GTest_FOUND)
    # conda-forge's later builds need a newer C++ runtime than GCC 12 has.
    kops_get_conda_package(gtest 1.14.0 gtest_prefix)
    if(gtest_prefix)
      find_package(GTest CONFIG REQUIRED PATHS "${gtest_prefix}" NO_DEFAULT_PATH)
    elseif(KOPS_OFFLINE)
      message(FATAL_ERROR "GoogleTest was not found, and KOPS_OFFLINE is ON. "
                          "Set CMAKE_PREFIX_PATH, or turn KOPS_TESTS off.")
    else()
      set(INSTALL_GTEST OFF)
      FetchContent_Declare(GTest
        URL https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
        URL_HASH SHA256=8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7
        DOWNLOAD_EXTRACT_TIMESTAMP TRUE OVERRIDE_FIND_PACKAGE)
      FetchContent_MakeAvailable(GTest)
    endif()
  endif()
endif()
