# What `cmake --install`, `cpack` and the Python wheel get. Every path in it is relative to the
# prefix, so an installation can be moved.
include(CMakePackageConfigHelpers)
set(lib ${CMAKE_INSTALL_LIBDIR})

install(TARGETS cairn cairn-opt RUNTIME DESTINATION bin)
if(SKBUILD)
  install(TARGETS cairn_shared runtime_shared LIBRARY DESTINATION ${lib} NAMELINK_SKIP)
  if(CAIRN_SELF_CONTAINED)
    include(carry.cmake)
  endif()
  return()
endif()

install(TARGETS cairn_shared cairn_static runtime_shared runtime_static EXPORT cairn
        LIBRARY DESTINATION ${lib} ARCHIVE DESTINATION ${lib})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cairn DESTINATION include)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION share/doc/cairn)

install(EXPORT cairn NAMESPACE cairn:: FILE cairnConfig.cmake DESTINATION ${lib}/cmake/cairn)
write_basic_package_version_file(cairnConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cairnConfigVersion.cmake DESTINATION ${lib}/cmake/cairn)

function(cairn_pkg_config name file summary needs)
  file(RELATIVE_PATH to_prefix /${lib}/pkgconfig /)
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${lib}/pkgconfig)
endfunction()

cairn_pkg_config(cairn cairn "${PROJECT_DESCRIPTION}" "-lprotobuf-c -lm -lpthread -ldl")
cairn_pkg_config(cairn-runtime cairn_runtime "Runs models that Cairn has compiled" "-lpthread -ldl")

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Cairn project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The linker is run, and LLVM and PCRE2 are loaded on demand, so no binary shows them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm${llvm_major}, lld-${llvm_major}, libpcre2-8-0")
include(CPack)
