# The package's two native parts, which it finds in lib/ under its prefix: the extension, which runs
# models, and the program that compiles them.
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "Cairn needs Python's headers. On Debian: apt-get install python3-dev")
  endif()
  message(WARNING "The Python package is left out. On Debian it needs: apt-get install python3-dev")
  return()
endif()

add_library(python_extension MODULE native/block.c native/call.c native/describe.c
                                    native/interrupt.c native/module.c native/results.c)
target_compile_definitions(python_extension PRIVATE Py_LIMITED_API=0x030b0000
                                                    CAIRN_VERSION="${PROJECT_VERSION}")
target_link_libraries(python_extension PRIVATE runtime_shared Python::Module)
set_target_properties(python_extension PROPERTIES PREFIX "" OUTPUT_NAME _cairn SUFFIX .abi3.so)

add_executable(cairn-worker native/worker.c)
target_link_libraries(cairn-worker PRIVATE cairn_shared)
set_target_properties(cairn-worker PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})

install(TARGETS python_extension cairn-worker DESTINATION ${CMAKE_INSTALL_LIBDIR})
