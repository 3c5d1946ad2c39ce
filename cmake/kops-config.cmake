# find_package(kops) defines the target kops::kops.
include("${CMAKE_CURRENT_LIST_DIR}/kops-targets.cmake")
