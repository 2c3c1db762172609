cmake_minimum_required(VERSION 3.20)
project(cairn VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Werror
                    -ffp-contract=off)

# A layer is every C file under its folder, and links only to the layers below it.
function(cairn_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  add_library(cairn_${name} STATIC ${sources})
  target_include_directories(cairn_${name} PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/lib
                                                  ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(cairn_${name} PUBLIC ${ARGN})
endfunction()

cairn_layer(support lib/support)
cairn_layer(ir lib/ir cairn_support m)
cairn_layer(dialect lib/dialect cairn_ir)

find_package(Threads REQUIRED)
cairn_layer(runtime lib/runtime Threads::Threads ${CMAKE_DL_LIBS})

find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)
execute_process(COMMAND ${LLVM_CONFIG} --version --includedir --libdir --bindir
                OUTPUT_VARIABLE llvm_facts OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" ";" llvm_facts "${llvm_facts}")
list(POP_FRONT llvm_facts llvm_version llvm_includes llvm_libraries llvm_programs)
if(NOT llvm_version MATCHES "^19\\.")
  message(FATAL_ERROR "Cairn needs LLVM 19, but ${LLVM_CONFIG} is ${llvm_version}. Set LLVM_CONFIG.")
endif()
find_library(LLVM_LIBRARY NAMES LLVM-19 LLVM HINTS ${llvm_libraries} REQUIRED)
find_program(LLD NAMES ld.lld-19 ld.lld HINTS ${llvm_programs} REQUIRED)

# Makes the text of each file, such as gate.ll, the array `gate_ll_text` in "gate.ll.text".
function(cairn_embed)
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME name)
    string(MAKE_C_IDENTIFIER ${name}_text array)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${name}.text
         CONTENT "static const char ${array}[] = {${bytes}0};\n")
  endforeach()
endfunction()

cairn_embed(include/cairn/abi.h lib/target/c/prelude.inc lib/target/llvm/prelude.ll
            lib/target/llvm/gate.ll lib/target/llvm/x86.ll)

cairn_layer(target lib/target cairn_dialect cairn_runtime ${LLVM_LIBRARY})
target_include_directories(cairn_target SYSTEM PRIVATE ${llvm_includes}
                                                       ${PROJECT_BINARY_DIR}/generated)
target_compile_definitions(cairn_target PRIVATE CAIRN_VERSION="${PROJECT_VERSION}"
                                                CAIRN_LLD="${LLD}")

# The ONNX messages as C structures, in "onnx.pb-c.h".
find_program(PROTOC_C protoc-c REQUIRED)
find_library(PROTOBUF_C protobuf-c REQUIRED)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/frontends/onnx onnx.proto
  DEPENDS frontends/onnx/onnx.proto)
add_library(cairn_onnx_proto STATIC ${generated}/onnx.pb-c.c)
target_include_directories(cairn_onnx_proto SYSTEM PUBLIC ${generated})
target_link_libraries(cairn_onnx_proto PUBLIC ${PROTOBUF_C})

cairn_layer(frontend frontends/onnx cairn_dialect cairn_onnx_proto)
cairn_layer(passes passes cairn_dialect cairn_runtime)
cairn_layer(driver lib/driver cairn_frontend cairn_passes cairn_target)
target_compile_definitions(cairn_driver PRIVATE CAIRN_VERSION="${PROJECT_VERSION}")

# libcairn: the compiler and the runtime, with only the public headers' functions visible.
add_library(cairn_library SHARED $<TARGET_OBJECTS:cairn_driver> $<TARGET_OBJECTS:cairn_runtime>)
set_target_properties(cairn_library PROPERTIES OUTPUT_NAME cairn)
target_include_directories(cairn_library PUBLIC include)
target_link_libraries(cairn_library PRIVATE cairn_driver)

add_subdirectory(tools/cairn)
add_subdirectory(tools/cairn-opt)

enable_testing()
add_subdirectory(test)
