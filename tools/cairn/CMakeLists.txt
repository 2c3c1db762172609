# All but `main`, which the fuzzers link too.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(cairn_command STATIC ${sources})
target_include_directories(cairn_command PUBLIC . PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(cairn_command PUBLIC cairn_common
                                    PRIVATE cairn_onnx_proto ${ZIP} ${CJSON} m)

add_executable(cairn main.c)
target_link_libraries(cairn PRIVATE cairn_command cairn_shared)
