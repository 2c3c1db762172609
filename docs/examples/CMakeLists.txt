# Builds the examples against an installed Cairn:
#
#   cmake -S docs/examples -B examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build examples
cmake_minimum_required(VERSION 3.20)
project(cairn_examples LANGUAGES C)
if(NOT TARGET cairn::cairn)
  find_package(cairn 0.1 REQUIRED)
endif()

add_executable(toy toy/toy.c)
target_link_libraries(toy PRIVATE cairn::cairn)

add_library(snake MODULE plugin/snake.c)
target_link_libraries(snake PRIVATE cairn::cairn)

add_library(blas MODULE openblas/blas.c)
target_link_libraries(blas PRIVATE cairn::cairn)


