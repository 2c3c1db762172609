# The runtime library alone, for Windows. docs/deploying.md has the commands.
cmake_minimum_required(VERSION 3.20)
project(cairn_runtime LANGUAGES C)
if(NOT MINGW)
  message(FATAL_ERROR "This folder builds the runtime with MinGW. For Linux, build the root.")
endif()
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()

# These two headers are the same for every system, unlike their neighbours.
foreach(header pcre2.h xxhash.h)
  find_file(${header}_file ${header} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  configure_file(${${header}_file} include/${header} COPYONLY)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(cairn_runtime SHARED ${sources})
set_target_properties(cairn_runtime PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
target_include_directories(cairn_runtime PRIVATE .. ../../include ${PROJECT_BINARY_DIR}/include)
target_compile_definitions(cairn_runtime PRIVATE _GNU_SOURCE _WIN32_WINNT=0x0A00
                                                 "CAIRN_API=__declspec(dllexport)")
target_compile_options(cairn_runtime PRIVATE -std=c17 -Wall -Wextra -Wshadow -ffp-contract=off)
target_link_libraries(cairn_runtime PRIVATE synchronization)
target_link_options(cairn_runtime PRIVATE -static-libgcc)
