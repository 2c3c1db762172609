# What the self-contained wheel carries besides Cairn: the files that are loaded or run on demand,
# which no binary names, and the licences. auditwheel then adds the libraries that all these need.
cairn_find(libpcre2-dev library PCRE2 pcre2-8)
foreach(name LLVM_LIBRARY LLD PCRE2)
  file(REAL_PATH ${${name}} ${name}_file)
endforeach()
# The linker finds LLVM in ../lib from its own folder, under the name that it was linked with.
install(FILES ${LLVM_LIBRARY_file} DESTINATION lib)
install(PROGRAMS ${LLD_file} DESTINATION lib RENAME cairn-lld)
install(FILES ${PCRE2_file} DESTINATION lib RENAME libpcre2-8.so.0)

install(CODE "set(carried ${LLVM_LIBRARY_file} ${LLD_file} ${PCRE2_file})
              set(linked ${ZIP} ${CJSON} ${PROTOBUF_C})
              set(compiled_in ${XXHASH_HEADERS}/xxhash.h)")
install(SCRIPT licences.cmake)
