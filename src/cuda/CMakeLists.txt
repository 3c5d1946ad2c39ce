# CMake learned nvcc's flag for C++20 only in 3.25.2.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

# Kernels for any GPU: machine code for Ampere and Hopper, and PTX for newer ones.
add_library(kops_cuda OBJECT
  add/generic.cu
  add/vector.cu
  attention/generic.cu
  attention/padding.cu
  device.cpp
  kernels.cpp
  matmul/cublaslt.cpp
  matmul/cublaslt_library.cpp
  matmul/cublaslt_product.cpp
  matmul/cublaslt_staged.cu
  matmul/generic.cu
  measuring.cu
  memory.cpp
  runtime.cpp
  softmax/generic.cu
  softmax/resident.cu
  tile/row_map.cpp)
set_target_properties(kops_cuda PROPERTIES CUDA_ARCHITECTURES "80;90a-real")

# Kernels that only Hopper runs.
add_library(kops_cuda_sm90 OBJECT
  attention/sm90_kernel_bf16.cu
  attention/sm90_kernel_f16.cu
  attention/sm90_wgmma.cu)
set_target_properties(kops_cuda_sm90 PROPERTIES CUDA_ARCHITECTURES "90a-real")

foreach(target kops_cuda kops_cuda_sm90)
  target_link_libraries(${target} PRIVATE kops_internal CUDA::toolkit)
  # Relaxed constexpr lets kernels index std::array.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")
  target_link_libraries(kops PRIVATE ${target})
endforeach()

# The runtime is static and opens the driver on demand, so the library loads without one.
set_target_properties(kops PROPERTIES CUDA_RUNTIME_LIBRARY None)
target_link_libraries(kops PRIVATE CUDA::cudart_static ${CMAKE_DL_LIBS})
