# This also builds alone, against an installed gap-edge.
cmake_minimum_required(VERSION 3.21)
project(gap_edge_example LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
    find_package(gap_edge 0.1 REQUIRED)
endif()
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(decoders REQUIRED IMPORTED_TARGET libturbojpeg libpng libexif)

add_library(photo STATIC photo.c)
target_include_directories(photo PUBLIC .
    $<TARGET_PROPERTY:gap_edge::gap_edge,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(photo PRIVATE PkgConfig::decoders)

add_executable(gap-edge-example example.c)
target_link_libraries(gap-edge-example PRIVATE gap_edge::gap_edge photo Threads::Threads)
