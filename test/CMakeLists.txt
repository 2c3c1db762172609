set(CAIRN_PYTHON python3 CACHE STRING "A Python that has the packages of test/requirements.txt")

cmake_path(GET llvm_programs PARENT_PATH llvm_prefix)
set(CAIRN_TEST_TOOLS ${llvm_prefix} CACHE PATH "One of Debian's LLVM folders, for lit and FileCheck")

function(cairn_script path line)
  file(CONFIGURE OUTPUT ${path} CONTENT "#!/bin/sh\nexec ${line} \"$@\"\n" @ONLY)
  file(CHMOD ${path} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE
                                 WORLD_READ WORLD_EXECUTE)
endfunction()

# The tests find programs for another processor as scripts that start the emulator.
set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
if(CMAKE_CROSSCOMPILING_EMULATOR)
  set(programs ${PROJECT_BINARY_DIR}/emulated)
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR "' '" emulator)
  foreach(name cairn cairn-opt)
    cairn_script(${programs}/${name} "'${emulator}' '${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name}'")
  endforeach()
endif()

# `cairn-lit PATH...` runs the lit tests under those paths against this build.
cairn_script(${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/cairn-lit [[\
  "@CAIRN_PYTHON@" "@CAIRN_TEST_TOOLS@/build/utils/lit/lit.py" --succinct --verbose \
  -Dprograms="@programs@" -Dprocessor="@CMAKE_SYSTEM_PROCESSOR@" \
  -Dbuild="@PROJECT_BINARY_DIR@" -Dpython="@CAIRN_PYTHON@" -Dllvm="@CAIRN_TEST_TOOLS@/bin" \
  -Dcc="@CMAKE_C_COMPILER@" -Dcflags="@CMAKE_C_FLAGS@"]])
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
