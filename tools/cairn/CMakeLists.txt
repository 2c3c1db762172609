find_package(ZLIB REQUIRED)
find_library(CJSON cjson REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(cairn ${sources})
target_include_directories(cairn PRIVATE .)
target_link_libraries(cairn PRIVATE cairn_library cairn_onnx_proto ZLIB::ZLIB ${CJSON} m)
