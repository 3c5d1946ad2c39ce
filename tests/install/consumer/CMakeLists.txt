cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C)

set(TARGET kops CACHE STRING "kops or kops_static")
set(COMPONENT "" CACHE STRING "A component to require")

find_package(kops 1.0 REQUIRED ${COMPONENT})
find_package(kops REQUIRED)  # as a subdirectory or another package would
add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE kops::${TARGET})
