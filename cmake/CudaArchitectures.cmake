# Reads KOPS_CUDA_ARCHITECTURES. For each family of kernels (plain, ampere and hopper), sets
# kops_<family>_code to nvcc's options for the code to generate, which may be none.
# kops_plain_from, kops_ampere_from and kops_hopper_built are as in src/cuda/gpu_code.hpp.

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
  set(kops_${family}_code "")
endforeach()
set(kops_plain_from 0)
set(kops_ampere_from 0)
set(kops_hopper_built 0)
# The plain kernels use nothing of newer GPUs, so they are compiled once and assembled for each.
list(GET capabilities 0 first)
foreach(capability IN LISTS capabilities)
  list(APPEND kops_plain_code -gencode=arch=compute_${first},code=sm_${capability})
  if(capability EQUAL 90)
    set(kops_hopper_built 1)
    set(kops_hopper_code -gencode=arch=compute_90a,code=sm_90a)
    list(APPEND kops_ampere_code ${kops_hopper_code})
    continue()
  endif()

  set(family plain)
  if(capability GREATER_EQUAL 80)
    set(family ampere)
    list(APPEND kops_ampere_code -gencode=arch=compute_${capability},code=sm_${capability})
  endif()
  # The oldest of a family also leaves its PTX, for the GPUs that have no machine code.
  if(NOT kops_${family}_from)
    set(kops_${family}_from ${capability})
    list(APPEND kops_${family}_code -gencode=arch=compute_${capability},code=compute_${capability})
  endif()
endforeach()
if(kops_ampere_from AND NOT kops_plain_from)
  list(APPEND kops_plain_code -gencode=arch=compute_${first},code=compute_${first})
endif()
