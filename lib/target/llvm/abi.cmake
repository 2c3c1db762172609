# Reads include/cairn/abi.h, so that no structure or constant of it is written down a second time.
# The .ll files here can then say:
#
#   ${abi_types}            %tensor = type { i32, ... }, and so on for each structure
#   ${run_context.cancel}   a member's position, which C has as POSITION_run_context_cancel
#   ${CAIRN_CANCELLED}      a constant that the header gives a number

set(abi_header ${PROJECT_SOURCE_DIR}/include/cairn/abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_header})
file(READ ${abi_header} abi)
# CMake's lists give semicolons and brackets a meaning.
string(REGEX REPLACE "//[^\n]*" "" abi "${abi}")
string(REPLACE ";" "|" abi "${abi}")
string(REGEX REPLACE "\\[([A-Z_]+)\\]" " <\\1>" abi "${abi}")

string(REGEX MATCHALL "CAIRN_[A-Z_0-9]+ = [0-9]+" constants "${abi}")
foreach(constant IN LISTS constants)
  string(REPLACE " = " ";" constant "${constant}")
  set(${constant})
endforeach()

# Sets `name` and `type` from a member's declaration.
macro(cairn_read_member member)
  if("${member}" MATCHES "\\* *([a-z_]+)")
    set(name ${CMAKE_MATCH_1})
    set(type ptr)
  elseif("${member}" MATCHES "^ *u?int([0-9]+)_t ([a-z_]+) <([A-Z_]+)>$")
    set(name ${CMAKE_MATCH_2})
    set(type "[${${CMAKE_MATCH_3}} x i${CMAKE_MATCH_1}]")
  elseif("${member}" MATCHES "^ *u?int([0-9]+)_t ([a-z_]+)$")
    set(name ${CMAKE_MATCH_2})
    set(type i${CMAKE_MATCH_1})
  elseif("${member}" MATCHES "^ *cairn_([a-z_]+) ([a-z_]+)$")
    set(name ${CMAKE_MATCH_2})
    set(type %${CMAKE_MATCH_1})
  else()
    message(FATAL_ERROR "${abi_header}: cannot give LLVM the member '${member}'")
  endif()
endmacro()

string(REGEX REPLACE "[ \n]+" " " abi "${abi}")
string(REGEX MATCHALL "struct cairn_[a-z_]+ {[^}]*" structures "${abi}")
foreach(structure IN LISTS structures)
  string(REGEX MATCH "cairn_([a-z_]+) {(.*)\\| *$" _ "${structure}")
  set(owner ${CMAKE_MATCH_1})
  string(REPLACE "|" ";" members "${CMAKE_MATCH_2}")
  set(types)
  foreach(member IN LISTS members)
    cairn_read_member("${member}")
    list(LENGTH types ${owner}.${name})
    list(APPEND types "${type}")
    string(APPEND abi_positions "#define POSITION_${owner}_${name} ${${owner}.${name}}\n")
  endforeach()
  list(JOIN types ", " types)
  string(APPEND abi_types "%${owner} = type { ${types} }\n")
endforeach()
file(CONFIGURE OUTPUT ${generated}/abi_positions.h CONTENT "${abi_positions}")

foreach(name prelude.ll gate.ll)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${name} ${generated}/${name})
endforeach()
