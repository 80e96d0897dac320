# The four kinds of target. Each takes NAME SOURCES file... [USES target...] [PACKAGES pkg-config-name...].
# x.h belongs to the target that has x.cc. A header with no such file is named among the SOURCES.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(GTest REQUIRED)
enable_testing()
add_custom_target(unit_tests)
add_custom_target(fuzzers)

# Makes the build fail if the target includes a header that is neither its own nor of something that it uses.
# What it uses must be defined before it, so there can be no cycle.
function(nimbus_check_includes name sources uses)
  set(files)
  foreach(source IN LISTS sources)
    string(REGEX REPLACE "\\.cc$" ".h" header ${source})
    foreach(file IN ITEMS ${source} ${header})
      cmake_path(ABSOLUTE_PATH file NORMALIZE)
      if(EXISTS ${file})
        cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
        list(APPEND files ${file})
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES files)

  set(allowed ${files})
  list(FILTER allowed INCLUDE REGEX "\\.h$")
  foreach(used IN LISTS uses)
    if(TARGET ${used})
      get_property(headers TARGET ${used} PROPERTY NIMBUS_HEADERS)
      list(APPEND allowed ${headers})
    elseif(NOT IS_ABSOLUTE ${used})
      message(FATAL_ERROR "${name} USES ${used}, which must be defined before it")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  set_property(TARGET ${name} PROPERTY NIMBUS_HEADERS ${allowed})

  set(lists ${CMAKE_CURRENT_BINARY_DIR}/${name}.includes)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_includes.cmake)
  file(CONFIGURE OUTPUT ${lists} CONTENT "set(target ${name})\nset(files ${files})\nset(allowed ${allowed})\n")
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/)
  add_custom_command(OUTPUT ${lists}.checked
    COMMAND ${CMAKE_COMMAND} -DLISTS=${lists} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${lists}.checked
    DEPENDS ${files} ${lists} ${script}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMENT "Checking the includes of ${name}")
  target_sources(${name} PRIVATE ${lists}.checked)
endfunction()

function(nimbus_configure name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;PACKAGES" ${ARGN})
  target_sources(${name} PRIVATE ${ARG_SOURCES})
  nimbus_check_includes(${name} "${ARG_SOURCES}" "${ARG_USES}")
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  # g++ 12 reports overlaps that cannot happen in std::string's operator+ (-Wrestrict), and
  # std::optional members as uninitialised once sanitizers are on.
  target_compile_options(${name} PRIVATE -Wall -Wextra -Werror -Wno-missing-field-initializers
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
  # Each target is compiled as one file, which takes a third of the time.
  if(CMAKE_UNITY_BUILD)
    target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
  target_link_libraries(${name} PUBLIC ${ARG_USES})
  foreach(package IN LISTS ARG_PACKAGES)
    pkg_check_modules(${package} REQUIRED QUIET IMPORTED_TARGET GLOBAL ${package})
    target_link_libraries(${name} PUBLIC PkgConfig::${package})
  endforeach()
endfunction()

function(nimbus_library name)
  add_library(${name} STATIC)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)  # Some have headers alone.
  nimbus_configure(${name} ${ARGN})
endfunction()

function(nimbus_binary name)
  add_executable(${name})
  nimbus_configure(${name} ${ARGN})
  target_compile_definitions(${name} PRIVATE NIMBUS_VERSION="${PROJECT_VERSION}")
endfunction()

function(nimbus_test name)
  add_executable(${name} EXCLUDE_FROM_ALL)
  nimbus_configure(${name} ${ARGN})
  # Optimising the tests' own code costs more time than it saves.
  target_compile_options(${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
  target_link_libraries(${name} PRIVATE GTest::gtest_main GTest::gmock)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1 WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  add_dependencies(unit_tests ${name})
endfunction()

# Outside the fuzz preset a fuzz target is only declared, so that the linter knows how it compiles.
function(nimbus_fuzzer name)
  if(NIMBUS_FUZZ)
    add_executable(${name} EXCLUDE_FROM_ALL)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${name})
  else()
    add_library(${name} OBJECT EXCLUDE_FROM_ALL)
  endif()
  nimbus_configure(${name} ${ARGN})
endfunction()
