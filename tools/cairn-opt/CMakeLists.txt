file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(cairn-opt ${sources})
target_link_libraries(cairn-opt PRIVATE cairn_common cairn_shared)
