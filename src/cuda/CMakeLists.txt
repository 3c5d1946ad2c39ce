set(CMAKE_CUDA_STANDARD 20)

# Kernels for any GPU: machine code for Ampere and Hopper, and PTX for newer ones.
kops_add_part(kops_cuda
  add/generic.cu
  add/vector.cu
  attention/append.cu
  attention/backward_extras.cu
  attention/backward_rows.cu
  attention/gather.cu
  attention/gather_launcher.cu
  attention/gather_merge.cu
  attention/gather_sm80_bf16.cu
  attention/gather_sm80_f16.cu
  attention/generic.cu
  attention/generic_backward.cu
  attention/merge.cu
  attention/padding.cu
  attention/sm80_backward.cu
  attention/sm80_backward_bf16.cu
  attention/sm80_backward_f16.cu
  attention/sm80_bias_gradient.cu
  attention/sm80_decode.cu
  attention/sm80_kernel_bf16.cu
  attention/sm80_kernel_f16.cu
  attention/sm80_mma.cu
  attention/sm80_plan.cu
  attention/sm80_split.cu
  constants.cpp
  device.cpp
  kernels.cpp
  launch.cpp
  matmul/cublaslt.cpp
  matmul/cublaslt_library.cpp
  matmul/cublaslt_product.cpp
  matmul/cublaslt_staged.cu
  matmul/generic.cu
  matmul/sm80_mma.cu
  matmul/sm90_skinny_plan.cpp
  matmul/sm90_stack.cpp
  matmul/sm90_tiling.cpp
  measuring.cu
  memory.cpp
  runtime.cpp
  survey.cpp
  softmax/backward.cu
  softmax/forward.cu
  softmax/generic.cu
  softmax/packed.cu
  softmax/tiling.cpp
  sparse/dsd_plan.cu
  sparse/dsd_sm80_mma.cu
  sparse/generic_products.cu
  sparse/generic_softmax.cu
  sparse/sdd_configs.cpp
  sparse/sdd_plan.cu
  sparse/sdd_sm80_mma.cu
  sparse/sdd_transpose.cu
  sparse/softmax_resident.cu
  sparse/softmax_resident_backward.cu
  sparse/softmax_tiling.cu
  tile/row_map.cpp
  tile/tensor_map.cpp)
set_target_properties(kops_cuda PROPERTIES CUDA_ARCHITECTURES "80;90a-real")

# Kernels that only Hopper runs.
kops_add_part(kops_cuda_sm90
  attention/gather_sm90_bf16.cu
  attention/gather_sm90_f16.cu
  attention/sm90_backward.cu
  attention/sm90_backward_kernel_bf16.cu
  attention/sm90_backward_kernel_f16.cu
  attention/sm90_kernel_bf16.cu
  attention/sm90_kernel_f16.cu
  attention/sm90_wgmma.cu
  matmul/sm90_kernel_fp8.cu
  matmul/sm90_kernel_half.cu
  matmul/sm90_kernel_int8.cu
  matmul/sm90_repack.cu
  matmul/sm90_skinny.cu
  matmul/sm90_wgmma.cu
  sparse/dsd_sm90_wgmma.cu
  sparse/sdd_sm90_wgmma.cu)
set_target_properties(kops_cuda_sm90 PROPERTIES CUDA_ARCHITECTURES "90a-real")

# ptxas only mentions a spill or a serialised wgmma, and either can halve a kernel's speed.
option(KOPS_STRICT_KERNELS "Fail when a Hopper kernel spills or its wgmma is serialised" ON)
if(KOPS_STRICT_KERNELS)
  target_compile_options(kops_cuda_sm90 PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=-v>")
  set_property(TARGET kops_cuda_sm90 PROPERTY CUDA_COMPILER_LAUNCHER
    sh "${PROJECT_SOURCE_DIR}/cmake/strict-ptxas.sh" ${CMAKE_CUDA_COMPILER_LAUNCHER})
endif()

foreach(target kops_cuda kops_cuda_sm90)
  target_link_libraries(${target} PRIVATE CUDA::toolkit)
  # Relaxed constexpr lets kernels index std::array.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--compress-mode=size>")
  endif()
endforeach()

# As for the operations: these launch kernels so short that the host's time shows.
if(KOPS_HAS_STRINGOP_STRATEGY)
  set_source_files_properties(
    add/vector.cu matmul/sm90_skinny.cu matmul/sm90_skinny_plan.cpp matmul/sm90_stack.cpp
    matmul/sm90_wgmma.cu softmax/backward.cu softmax/forward.cu softmax/tiling.cpp
    tile/tensor_map.cpp
    PROPERTIES COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=>-mstringop-strategy=libcall")
endif()

# The runtime is static and opens the driver on demand, so the library loads without one.
foreach(library kops kops_static)
  set_target_properties(${library} PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(${library} PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
endforeach()
