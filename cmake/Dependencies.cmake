# Finds the header-only dependencies and defines kops_dlpack and kops_highway.
find_path(KOPS_DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
find_path(KOPS_HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

add_library(kops_dlpack INTERFACE)
target_include_directories(kops_dlpack SYSTEM INTERFACE "${KOPS_DLPACK_INCLUDE_DIR}")
add_library(kops_highway INTERFACE)
target_include_directories(kops_highway SYSTEM INTERFACE "${KOPS_HIGHWAY_INCLUDE_DIR}")
