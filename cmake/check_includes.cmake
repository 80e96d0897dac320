# cmake -DLISTS=FILE -P check_includes.cmake, from the project's root. FILE sets `target`, its `files`, and
# the headers that it is `allowed`. Fails if one of the files includes any other header of the project.
cmake_minimum_required(VERSION 3.25)
include(${LISTS})

foreach(file IN LISTS files)
  file(STRINGS ${file} lines REGEX "^ *# *include *[\"<]")
  foreach(line IN LISTS lines)
    string(REGEX MATCH "([\"<])([^\">]*)" match "${line}")
    set(header ${CMAKE_MATCH_2})
    set(is_ours FALSE)
    if(CMAKE_MATCH_1 STREQUAL "\"" OR EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${header})
      set(is_ours TRUE)
    endif()
    if(is_ours AND NOT header IN_LIST allowed)
      message(SEND_ERROR "${file} includes ${header}, which is neither in ${target} nor in what it USES")
    endif()
  endforeach()
endforeach()
