set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_RELEASE "-O2 -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fno-semantic-interposition")
  # The vptr check opens a pipe, and so reports a fault wherever a test has used up all descriptors.
  set(CMAKE_${language}_FLAGS_SANITIZE
      "-O1 -g1 -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all -fno-omit-frame-pointer")
  set(CMAKE_${language}_FLAGS_RACES "-O0 -g1 -fsanitize=thread")
endforeach()
if(NIMBUS_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_compile_options(-ffunction-sections -fdata-sections -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)

find_program(CCACHE ccache)
if(CCACHE)
  # With a base directory, checkouts in different places share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${CMAKE_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
  set(CMAKE_C_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
find_program(MOLD mold)
if(MOLD AND NOT NIMBUS_FUZZ)
  add_link_options(-fuse-ld=mold)
endif()
