set(CAIRN_PYTHON python3 CACHE STRING "A Python that has the packages of test/requirements.txt")

# `cairn-lit PATH...` runs the lit tests under those paths against this build.
cmake_path(GET llvm_programs PARENT_PATH llvm_prefix)
file(CONFIGURE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cairn-lit CONTENT [[
#!/bin/sh
exec "@CAIRN_PYTHON@" "@llvm_prefix@/build/utils/lit/lit.py" --succinct --verbose \
  -Dbuild="@PROJECT_BINARY_DIR@" -Dpython="@CAIRN_PYTHON@" -Dllvm="@llvm_programs@" \
  -Dcc="@CMAKE_C_COMPILER@" -Dcflags="@CMAKE_C_FLAGS@" "$@"
]] @ONLY)
file(CHMOD ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cairn-lit PERMISSIONS OWNER_READ OWNER_WRITE
     OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
add_test(NAME lit COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cairn-lit ${CMAKE_CURRENT_SOURCE_DIR})

# The examples and a plugin for the tests, against this build. test/package has them installed.
add_library(cairn::cairn ALIAS cairn_shared)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples examples)
add_library(probe MODULE library/Inputs/probe.c)
target_link_libraries(probe PRIVATE cairn::cairn)

add_subdirectory(unit)
add_subdirectory(fuzz/parsers)

add_executable(operator_page docs/operator_page.c)
target_compile_definitions(operator_page PRIVATE
                           SCHEMAS="${CMAKE_CURRENT_SOURCE_DIR}/frontends/onnx/schemas.txt")
target_link_libraries(operator_page PRIVATE cairn_frontend)
