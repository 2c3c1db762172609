# Run as the wheel is installed: copies Debian's copyright file for each package that goes into it.
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${carried} ${linked} RESOLVED_DEPENDENCIES_VAR needed
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|z|gcc_s|stdc\\+\\+)\\.so") # every manylinux has these
foreach(path IN LISTS carried linked needed compiled_in)
  file(REAL_PATH ${path} path)
  string(REGEX REPLACE "^/usr/lib/(.*-linux-gnu/)" "*lib/\\1" path ${path}) # it may be in /lib
  list(APPEND patterns ${path})
endforeach()
execute_process(COMMAND dpkg-query --search ${patterns} OUTPUT_VARIABLE owners
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ":[^\n]*\n" ";" packages "${owners}")
foreach(package ${packages})
  file(INSTALL /usr/share/doc/${package}/copyright
       DESTINATION ${CMAKE_INSTALL_PREFIX}/licenses/${package})
endforeach()
# Those files refer to these by name.
file(INSTALL /usr/share/common-licenses DESTINATION ${CMAKE_INSTALL_PREFIX}/licenses)
