# Install rules. Every path in the CMake package and in kops.pc is relative to the file that holds
# it, so a prefix can be moved. Components: `runtime` is the library and kops-info, and
# `development` the rest.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/kops")
set(pc_cflags "-I\${includedir}")

# kops.h includes dlpack.h, so users need the directory that holds it too.
get_target_property(dlpack_dir kops_dlpack INTERFACE_INCLUDE_DIRECTORIES)
set(dlpack_is_temporary FALSE)
foreach(tree KOPS_DOWNLOAD_DIR PROJECT_SOURCE_DIR PROJECT_BINARY_DIR)
  if(NOT dlpack_is_temporary)
    cmake_path(IS_PREFIX ${tree} "${dlpack_dir}" NORMALIZE dlpack_is_temporary)
  endif()
endforeach()
if(dlpack_is_temporary)
  # A private directory cannot overwrite a packager's copy.
  set(user_dlpack_dir "${CMAKE_INSTALL_INCLUDEDIR}/kops/third_party")
  install(FILES "${dlpack_dir}/dlpack/dlpack.h" DESTINATION "${user_dlpack_dir}/dlpack"
    COMPONENT development)
  string(APPEND pc_cflags " -I\${includedir}/kops/third_party")
elseif(NOT dlpack_dir IN_LIST CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
  set(user_dlpack_dir "${dlpack_dir}")
  string(APPEND pc_cflags " -I${dlpack_dir}")
endif()

install(TARGETS kops EXPORT kops-targets
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}" ${user_dlpack_dir})
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
set_property(TARGET kops-info APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS kops-info RUNTIME COMPONENT runtime)
install(TARGETS kops_static ARCHIVE COMPONENT development)
install(FILES LICENSE NOTICE TYPE DOC COMPONENT runtime)
install(DIRECTORY include/kops TYPE INCLUDE COMPONENT development)

# What the static library needs, and a C compiler does not link by itself.
set(static_libraries ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(REMOVE_ITEM static_libraries ${CMAKE_C_IMPLICIT_LINK_LIBRARIES})
list(APPEND static_libraries m pthread ${CMAKE_DL_LIBS} rt)
list(REMOVE_DUPLICATES static_libraries)
list(JOIN static_libraries " -l" pc_static_libraries)
string(PREPEND pc_static_libraries "-l")
if(KOPS_CUDA)
  get_target_property(cudart CUDA::cudart_static IMPORTED_LOCATION)
  cmake_path(GET cudart PARENT_PATH cuda_libdir)
  set(pc_cuda_variable "cudalibdir=${cuda_libdir}\n")
  string(PREPEND pc_static_libraries "-L\${cudalibdir} -lcudart_static ")
endif()

install(EXPORT kops-targets NAMESPACE kops:: FILE kops-targets.cmake DESTINATION "${package_dir}"
  COMPONENT development)
configure_file(cmake/kops-config.cmake.in kops-config.cmake @ONLY)
write_basic_package_version_file(kops-config-version.cmake COMPATIBILITY SameMajorVersion)
install(
  FILES "${PROJECT_BINARY_DIR}/kops-config.cmake" "${PROJECT_BINARY_DIR}/kops-config-version.cmake"
  DESTINATION "${package_dir}" COMPONENT development)

file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" pc_to_prefix "${pc_to_prefix}")
file(RELATIVE_PATH pc_libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")

function(kops_install_pkg_config pc_name pc_libs pc_private_libs)
  configure_file(pkgconfig/kops.pc.in ${pc_name}.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${pc_name}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT development)
endfunction()

kops_install_pkg_config(kops "-L\${libdir} -lkops" "${pc_static_libraries}")
# Where both libraries lie side by side, -lkops means the shared one, even after --static.
kops_install_pkg_config(kops-static "\${libdir}/libkops.a ${pc_static_libraries}" "")
