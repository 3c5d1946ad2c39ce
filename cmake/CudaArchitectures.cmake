# Reads KOPS_CUDA_ARCHITECTURES. For each family of kernels (plain, ampere and hopper), sets
# kops_<family>_architectures to the CUDA_ARCHITECTURES to compile it for, which may be none.
# kops_plain_from and kops_ampere_from are as in src/cuda/gpu_code.hpp.

if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
  set(oldest 75)
else()
  set(oldest 70)
endif()
set(KOPS_CUDA_ARCHITECTURES "${oldest};80;90a" CACHE STRING
  "The GPUs to compile for, as compute capabilities: 80 or 8.0")

string(REGEX REPLACE "[ ,]+" ";" entries "${KOPS_CUDA_ARCHITECTURES}")
list(REMOVE_ITEM entries "")
if(NOT entries)
  message(FATAL_ERROR "KOPS_CUDA_ARCHITECTURES is empty. For no GPU, set KOPS_CUDA=OFF.")
endif()
set(capabilities "")
foreach(entry IN LISTS entries)
  string(REGEX REPLACE "^(sm_)?([0-9]+)\\.?([0-9])a?$" "\\2\\3" capability "${entry}")
  if(NOT capability MATCHES "^[0-9][0-9]+$")
    message(FATAL_ERROR
      "KOPS_CUDA_ARCHITECTURES: expected compute capabilities such as 80 or 8.0, got \"${entry}\"")
  elseif(capability LESS oldest)
    message(FATAL_ERROR "KOPS_CUDA_ARCHITECTURES: expected ${oldest} or later with CUDA "
      "${CUDAToolkit_VERSION_MAJOR}, got \"${entry}\". CUDA 12 builds for 70 and later.")
  endif()
  list(APPEND capabilities ${capability})
endforeach()
list(REMOVE_DUPLICATES capabilities)
list(SORT capabilities COMPARE NATURAL)

foreach(family plain ampere hopper)
  set(kops_${family}_architectures "")
  set(kops_${family}_from 0)
endforeach()
foreach(capability IN LISTS capabilities)
  if(capability EQUAL 90)
    foreach(family plain ampere hopper)
      list(APPEND kops_${family}_architectures 90a-real)
    endforeach()
    continue()
  endif()

  set(family ampere)
  if(capability LESS 80)
    set(family plain)
  endif()
  # The oldest of a family also leaves its PTX, for the GPUs that have no machine code.
  set(architecture ${capability}-real)
  if(NOT kops_${family}_from)
    set(kops_${family}_from ${capability})
    set(architecture ${capability})
  endif()
  list(APPEND kops_plain_architectures ${architecture})
  if(family STREQUAL "ampere")
    list(APPEND kops_ampere_architectures ${architecture})
  endif()
endforeach()
