add_executable(host_cost host_cost.cu)
target_link_libraries(host_cost PRIVATE kops::kops)
# With lib/ beside bin/, the binary runs wherever the two are copied.
set_target_properties(host_cost PROPERTIES
  CUDA_STANDARD 20
  CUDA_ARCHITECTURES "80;90-real"
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
  BUILD_RPATH "$ORIGIN/../lib"
  BUILD_RPATH_USE_ORIGIN ON)
