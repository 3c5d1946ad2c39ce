set(CMAKE_CUDA_STANDARD 20)
include("${PROJECT_SOURCE_DIR}/cmake/CudaArchitectures.cmake")

# A file's name says which family of GPUs it is compiled for. What is not named here needs Ampere.
set(hopper_names "sm90")
set(plain_names "^[^/]*$|/(generic|cublaslt|append|merge|padding|backward_extras)")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cu *.cpp)
list(REMOVE_ITEM sources absent.cpp)
foreach(file IN LISTS sources)
  if(file MATCHES "${hopper_names}")
    list(APPEND hopper_sources ${file})
  elseif(file MATCHES "${plain_names}")
    list(APPEND plain_sources ${file})
  else()
    list(APPEND ampere_sources ${file})
  endif()
endforeach()

option(KOPS_RACECHECK "Synchronise in a slower way that compute-sanitizer's racecheck follows" OFF)

# Drivers before CUDA 12.4 cannot read the tighter compression.
set(compression -Xfatbin=-compress-all)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 13)
  list(APPEND compression --compress-mode=balance)
endif()

foreach(family ampere hopper plain)
  if(NOT kops_${family}_code)
    continue()
  endif()
  set(part kops_cuda_${family})
  kops_add_part(${part} ${${family}_sources})
  target_link_libraries(${part} PRIVATE CUDA::toolkit)
  target_compile_definitions(${part} PRIVATE KOPS_PLAIN_FROM=${kops_plain_from}
    KOPS_AMPERE_FROM=${kops_ampere_from} KOPS_HOPPER=${kops_hopper_built}
    KOPS_RACECHECK=$<BOOL:${KOPS_RACECHECK}>)
  # Relaxed constexpr lets kernels index std::array.
  set(flags ${kops_${family}_code} ${compression} --expt-relaxed-constexpr -Xcompiler=-Wall
    -Wno-deprecated-gpu-targets)
  target_compile_options(${part} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")
endforeach()

# ptxas only mentions a spill or a serialised wgmma, and either can halve a kernel's speed. A user
# with another toolkit than the one that the kernels were tuned with would rather have them slow.
string(COMPARE EQUAL "${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}" 13.0 tuned_toolkit)
option(KOPS_STRICT_KERNELS "Fail when a Hopper kernel spills or its wgmma is serialised"
  ${tuned_toolkit})
if(KOPS_STRICT_KERNELS AND NOT KOPS_RACECHECK AND TARGET kops_cuda_hopper)
  target_compile_options(kops_cuda_hopper PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=-v>")
  set_property(TARGET kops_cuda_hopper PROPERTY CUDA_COMPILER_LAUNCHER
    sh "${PROJECT_SOURCE_DIR}/cmake/strict-ptxas.sh" ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()

# As for the operations: these launch kernels so short that the host's time shows.
if(KOPS_HAS_STRINGOP_STRATEGY)
  set_source_files_properties(
    add/vector.cu matmul/sm90_skinny.cu matmul/sm90_skinny_plan.cpp matmul/sm90_stack.cpp
    matmul/sm90_wgmma.cpp softmax/backward.cu softmax/forward.cu softmax/tiling.cpp
    tile/tensor_map.cpp
    PROPERTIES COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-mstringop-strategy=libcall")
endif()

# The runtime is static and opens the driver on demand, so the library loads without one.
foreach(library kops kops_static)
  set_target_properties(${library} PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${library} PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
endforeach()
