# Stands in for the top project when a wheel is made from a finished build in KOPS_BUILD_DIR, so
# that the library is not compiled again.
cmake_minimum_required(VERSION 3.25)
project(kops_prebuilt LANGUAGES NONE)
install(SCRIPT "${KOPS_BUILD_DIR}/cmake_install.cmake" COMPONENT python)
