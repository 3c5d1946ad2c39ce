add_executable(transformer_block transformer_block.c)
target_link_libraries(transformer_block PRIVATE kops::kops m)
if(KOPS_CUDA)
  target_compile_definitions(transformer_block PRIVATE EXAMPLE_USE_CUDA)
  target_link_libraries(transformer_block PRIVATE CUDA::cudart_static)
endif()
# With lib/ beside bin/, the binary runs wherever the two are copied.
set_target_properties(transformer_block PROPERTIES
  C_STANDARD 99
  C_EXTENSIONS OFF
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
  BUILD_RPATH "$ORIGIN/../lib"
  BUILD_RPATH_USE_ORIGIN ON)
