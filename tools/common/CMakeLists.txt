# What the two programs share: the command line, and messages.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(cairn_common STATIC ${sources})
target_include_directories(cairn_common PUBLIC . ${PROJECT_SOURCE_DIR}/include)
