# Builds the SWIG module, stages an importable package in <build>/python, and installs the wheel's
# contents as the component `python`.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

# Prefer the SWIG of that Python's environment. A wheel build brings its own on the PATH.
if(NOT SKBUILD)
  cmake_path(GET Python_EXECUTABLE PARENT_PATH python_programs)
  find_program(SWIG_EXECUTABLE swig HINTS "${python_programs}")
endif()
find_package(SWIG 4.5 REQUIRED)

set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/kops_wrap.cpp")
add_custom_command(
  OUTPUT "${wrapper}"
  COMMAND "${SWIG_EXECUTABLE}" -python -c++ -noproxy -Werror "-I${PROJECT_SOURCE_DIR}/include"
    -o "${wrapper}" "${CMAKE_CURRENT_SOURCE_DIR}/native/kops.i"
  DEPENDS native/kops.i "${PROJECT_SOURCE_DIR}/include/kops/kops.h"
  VERBATIM)
add_custom_target(kops_python_wrapper DEPENDS "${wrapper}")
set_source_files_properties("${wrapper}" PROPERTIES
  COMPILE_OPTIONS "-Wno-unused-parameter;-Wno-missing-field-initializers")

set(stage "${PROJECT_BINARY_DIR}/python")
file(GLOB_RECURSE package_files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  kops/*.py kops/*.pyi kops/py.typed)
set(staged_files)
foreach(file IN LISTS package_files)
  add_custom_command(
    OUTPUT "${stage}/${file}"
    COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_CURRENT_SOURCE_DIR}/${file}" "${stage}/${file}"
    DEPENDS "${file}"
    VERBATIM)
  list(APPEND staged_files "${stage}/${file}")
  cmake_path(GET file PARENT_PATH directory)
  install(FILES "${file}" DESTINATION "${directory}" COMPONENT python EXCLUDE_FROM_ALL)
endforeach()

add_library(kops_python MODULE
  "${wrapper}"
  native/borrowed_tensor.cpp
  native/call.cpp
  native/fields.cpp
  native/framework.cpp
  native/layout_capsule.cpp
  native/numpy.cpp
  native/shortcut.cpp
  native/shortcut_operations.cpp
  native/torch.cpp
  ${staged_files})
add_dependencies(kops_python kops_python_wrapper)
target_compile_definitions(kops_python PRIVATE Py_LIMITED_API=0x030A0000)
# At exit, CPython ends a daemon thread that asks for the GIL by unwinding its stack. This keeps
# destructors from running then, without the GIL. Nothing that the module calls throws into it.
target_compile_options(kops_python PRIVATE -fno-exceptions)
target_include_directories(kops_python PRIVATE native)
target_link_libraries(kops_python PRIVATE kops Python::Module)
set_target_properties(kops_python PROPERTIES
  OUTPUT_NAME _native
  PREFIX ""
  SUFFIX .abi3.so
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  INSTALL_RPATH "$ORIGIN"
  LIBRARY_OUTPUT_DIRECTORY "${stage}/kops")

# A wheel cannot hold links, so the library goes in once, under its SONAME.
install(TARGETS kops_python kops
  LIBRARY DESTINATION kops COMPONENT python EXCLUDE_FROM_ALL NAMELINK_SKIP)

if(KOPS_WHEEL_LICENSE_DIR)
  install(DIRECTORY "${KOPS_WHEEL_LICENSE_DIR}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses"
    COMPONENT python EXCLUDE_FROM_ALL)
endif()
