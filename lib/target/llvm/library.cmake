# Lists the functions that library.c stands in for: LLVM's C interface, and the three of fatal.c.
execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${LLVM_LIBRARY}
                OUTPUT_VARIABLE llvm_symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " T LLVM[A-Za-z0-9]+" llvm_functions "${llvm_symbols}")
list(TRANSFORM llvm_functions REPLACE " T " "")
list(REMOVE_DUPLICATES llvm_functions)
list(APPEND llvm_functions _ZSt15set_new_handlerPFvvE _ZSt17__throw_bad_allocv
                           _ZN4llvm31install_bad_alloc_error_handlerEPFvPvPKcbES0_)
list(JOIN llvm_functions ")\nFUNCTION(" llvm_functions)
file(CONFIGURE OUTPUT ${generated}/llvm.functions CONTENT "FUNCTION(${llvm_functions})\n")

file(REAL_PATH ${LLVM_LIBRARY} llvm_file)
if(CAIRN_SELF_CONTAINED)
  cmake_path(GET llvm_file FILENAME llvm_name)
  set(llvm_files CAIRN_LLVM="${llvm_name}" CAIRN_LLD="cairn-lld")
else()
  set(llvm_files CAIRN_LLVM="${llvm_file}" CAIRN_LLD="${LLD}")
endif()
set_source_files_properties(lib/target/llvm/library.c PROPERTIES COMPILE_DEFINITIONS "${llvm_files}")
set_source_files_properties(lib/target/llvm/link.c lib/target/llvm/windows.c PROPERTIES
                            COMPILE_DEFINITIONS LLD_PACKAGE="lld-${llvm_major}")
