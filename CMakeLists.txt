cmake_minimum_required(VERSION 3.20)
project(cairn VERSION 0.1.0 DESCRIPTION "A compiler from ONNX models to native code" LANGUAGES C)

option(CAIRN_TESTS "Build the tests" ON)
option(CAIRN_SELF_CONTAINED "Carry LLVM and the linker along, as the wheel does" OFF)
option(CAIRN_WERROR "Treat warnings as errors" ON)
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
set(CMAKE_INSTALL_LIBDIR lib CACHE STRING "Where libraries go, under the prefix")
set(CMAKE_INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
set(generated ${PROJECT_BINARY_DIR}/generated)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -ffp-contract=off
                    $<$<C_COMPILER_ID:GNU>:-Wno-clobbered> # an escape's landing reads no such variable
                    $<$<BOOL:${CAIRN_WERROR}>:-Werror>)

# --- What it stands on

# cairn_find(PACKAGE program|library|path VARIABLE ...): a failure names the Debian package.
function(cairn_find package kind variable)
  cmake_language(CALL find_${kind} ${variable} ${ARGN})
  if(NOT ${variable})
    message(FATAL_ERROR "Cairn needs the package ${package}. On Debian: apt-get install ${package}")
  endif()
endfunction()

cairn_find(llvm-19-dev program LLVM_CONFIG NAMES llvm-config-19 llvm-config llvm-config-22
           llvm-config-21 llvm-config-20)
execute_process(COMMAND ${LLVM_CONFIG} --version --includedir --libdir --bindir
                OUTPUT_VARIABLE llvm_facts OUTPUT_STRIP_TRAILING_WHITESPACE)
string(REPLACE "\n" ";" llvm_facts "${llvm_facts}")
list(POP_FRONT llvm_facts llvm_version llvm_includes llvm_libraries llvm_programs)
string(REGEX MATCH "^[0-9]+" llvm_major "${llvm_version}")
if(NOT llvm_major GREATER_EQUAL 19)
  message(FATAL_ERROR "Cairn needs LLVM 19 or later, but ${LLVM_CONFIG} is ${llvm_version}. "
                      "Install the package llvm-19-dev, or set LLVM_CONFIG.")
endif()
cairn_find(llvm-${llvm_major}-dev path LLVM_HEADERS llvm-c/Core.h HINTS ${llvm_includes})
cairn_find(llvm-${llvm_major}-dev library LLVM_LIBRARY NAMES LLVM-${llvm_major} LLVM
           HINTS ${llvm_libraries})
# For BLAKE3 alone, which the cache needs before LLVM is loaded.
cairn_find(llvm-${llvm_major}-dev library BLAKE3 libLLVMSupport.a HINTS ${llvm_libraries})
cairn_find(lld-${llvm_major} program LLD NAMES ld.lld-${llvm_major} ld.lld NAMES_PER_DIR
           HINTS ${llvm_programs})
cairn_find(protobuf-c-compiler program PROTOC_C protoc-c)
cairn_find(libprotobuf-c-dev library PROTOBUF_C protobuf-c)
cairn_find(libpcre2-dev path PCRE2_HEADERS pcre2.h)
cairn_find(libxxhash-dev path XXHASH_HEADERS xxhash.h)
cairn_find(libzip-dev library ZIP zip)
cairn_find(libcjson-dev library CJSON cjson)

# --- Generated sources

# Makes the text of each file, such as gate.ll, the array `gate_ll_text` in "gate.ll.text".
function(cairn_embed)
  foreach(path IN LISTS ARGN)
    cmake_path(GET path FILENAME name)
    string(MAKE_C_IDENTIFIER ${name}_text array)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} bytes HEX)
    string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
    file(CONFIGURE OUTPUT ${generated}/${name}.text
         CONTENT "static const char ${array}[] = {${bytes}0};\n")
  endforeach()
endfunction()

include(lib/target/llvm/abi.cmake)
cairn_embed(include/cairn/abi.h lib/target/c/prelude.inc ${generated}/prelude.ll
            ${generated}/gate.ll lib/target/llvm/variants.ll lib/target/llvm/x86.ll
            lib/target/llvm/aarch64.ll tools/cairn/page.html)

# The ONNX messages as C structures, in "onnx.pb-c.h".
add_custom_command(
  OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/frontends/onnx onnx.proto
  DEPENDS frontends/onnx/onnx.proto)
add_library(cairn_onnx_proto STATIC ${generated}/onnx.pb-c.c)
target_include_directories(cairn_onnx_proto SYSTEM PUBLIC ${generated})
target_link_libraries(cairn_onnx_proto PUBLIC ${PROTOBUF_C})

# --- The layers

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
cairn_layer(runtime lib/runtime pthread dl)
cairn_layer(target lib/target cairn_dialect cairn_runtime ${BLAKE3})
include(lib/target/llvm/library.cmake)
target_include_directories(cairn_target SYSTEM PRIVATE ${LLVM_HEADERS} ${generated})
target_compile_definitions(cairn_target PRIVATE CAIRN_VERSION="${PROJECT_VERSION}")
cairn_layer(frontend frontends/onnx cairn_dialect cairn_onnx_proto)
cairn_layer(passes passes cairn_dialect cairn_runtime)
cairn_layer(driver lib/driver cairn_frontend cairn_passes cairn_target)
target_compile_definitions(cairn_driver PRIVATE CAIRN_VERSION="${PROJECT_VERSION}")

# --- The public libraries

# Makes the targets NAME_shared and NAME_static of these layers. They are first joined into one
# object, in which all but the public headers' symbols are local.
function(cairn_library name file)
  cmake_parse_arguments(PARSE_ARGV 2 its "" "" "LAYERS;NEEDS")
  list(TRANSFORM its_LAYERS PREPEND cairn_)
  list(TRANSFORM its_LAYERS REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
  set(object ${generated}/${file}.o)
  add_custom_command(
    OUTPUT ${object} DEPENDS ${its_LAYERS}
    COMMAND ${CMAKE_LINKER} -r --force-group-allocation --whole-archive ${archives}
            --no-whole-archive ${BLAKE3} -o ${object}
    COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --localize-symbol=*blake3* ${object}
    VERBATIM)
  add_custom_target(${name}_object DEPENDS ${object})
  add_library(${name}_shared SHARED ${object})
  add_library(${name}_static STATIC ${object})
  foreach(library ${name}_shared ${name}_static)
    add_dependencies(${library} ${name}_object)
    set_target_properties(${library} PROPERTIES OUTPUT_NAME ${file} LINKER_LANGUAGE C
                          ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
    target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:include>
                                                    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${library} PRIVATE ${its_NEEDS})
  endforeach()
  set_target_properties(${name}_shared PROPERTIES EXPORT_NAME ${name} SOVERSION 0)
  file(CONFIGURE OUTPUT ${generated}/exports.map CONTENT "{ global: cairn_*; local: *; };\n")
  target_link_options(${name}_shared PRIVATE LINKER:--version-script=${generated}/exports.map)
endfunction()

cairn_library(runtime cairn_runtime LAYERS runtime NEEDS pthread dl)
cairn_library(cairn cairn LAYERS support ir dialect runtime target onnx_proto frontend passes driver
              NEEDS ${PROTOBUF_C} m pthread dl)
# It installs handlers for the whole process.
target_link_options(cairn_shared PRIVATE LINKER:-z,nodelete)
# The cache tells builds apart by it.
target_link_options(cairn_shared PRIVATE LINKER:--build-id)

add_subdirectory(tools/common)
add_subdirectory(tools/cairn)
add_subdirectory(tools/cairn-opt)
add_subdirectory(tools/python)
add_subdirectory(tools/package)

if(CAIRN_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
