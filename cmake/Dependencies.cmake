# What the library itself links. The tool, tests and benchmarks find their own dependencies.
#
# These are found with pkg-config and wrapped in targets of our own, because a project that adds
# this one may have another Abseil or fmt under the usual targets' names.
#
# libkimi.so should need no library but the C and C++ runtimes, so that it can be copied anywhere.
# Archives are therefore linked in, if they can be. Most of Debian's Abseil cannot, as it is not
# position-independent; the library uses only Abseil's headers and its hash.

option(KIMI_STATIC_DEPENDENCIES "Link Abseil and PCRE2 into libkimi.so, where they have archives" ON)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Sets `result` to whether `archive` exists and can go into a shared library.
function(kimi_can_embed archive result)
  string(MAKE_C_IDENTIFIER KIMI_CAN_EMBED${archive} known)
  if(NOT DEFINED ${known})
    execute_process(
      COMMAND ${CMAKE_CXX_COMPILER} -shared -o ${PROJECT_BINARY_DIR}/CMakeFiles/probe.so
              -Wl,--exclude-libs,ALL,-z,text,--whole-archive ${archive} -Wl,--no-whole-archive
      RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
    string(COMPARE EQUAL "${status}" 0 linked)
    set(${known} ${linked} CACHE INTERNAL "")
  endif()
  set(${result} ${${known}} PARENT_SCOPE)
endfunction()

# kimi_dependency(NAME [HEADERS_ONLY] MODULES module...)
#
# The target kimi_uses_NAME. Libraries that it has to link dynamically are also added to
# KIMI_SHARED_DEPENDENCIES, and are left out of a target that has the property KIMI_PARTIAL_LINK.
function(kimi_dependency name)
  cmake_parse_arguments(PARSE_ARGV 1 arg HEADERS_ONLY "" MODULES)
  pkg_check_modules(KIMI_${name} QUIET ${arg_MODULES})
  if(NOT KIMI_${name}_FOUND)
    message(FATAL_ERROR "libkimi needs ${name}, and pkg-config does not find ${arg_MODULES}. Add its "
      "prefix to CMAKE_PREFIX_PATH or, on Debian, install all that libkimi needs:\n"
      "  apt-get install libabsl-dev libfmt-dev libpcre2-dev libxxhash-dev nlohmann-json3-dev")
  endif()
  add_library(kimi_uses_${name} INTERFACE)
  target_include_directories(kimi_uses_${name} SYSTEM INTERFACE ${KIMI_${name}_INCLUDE_DIRS})
  if(arg_HEADERS_ONLY)
    return()
  endif()

  set(archives "")
  set(shared "")
  foreach(library IN LISTS KIMI_${name}_LINK_LIBRARIES)
    if(library MATCHES "(^|/lib)(atomic|dl|m|pthread|rt)(\\.a|\\.so)?$")
      continue()  # Part of the C library, or of no use on a 64-bit processor.
    endif()
    string(REGEX REPLACE "\\.so$" .a archive ${library})
    kimi_can_embed(${archive} embeddable)
    if(library MATCHES "\\.a$" OR (KIMI_STATIC_DEPENDENCIES AND embeddable))
      list(APPEND archives ${archive})
    else()
      list(APPEND shared ${library})
    endif()
  endforeach()
  if(archives)
    list(REMOVE_DUPLICATES archives)
    list(JOIN archives , archives)
    target_link_libraries(kimi_uses_${name} INTERFACE $<LINK_GROUP:RESCAN,${archives}>)
  endif()
  list(REMOVE_DUPLICATES shared)
  foreach(library IN LISTS shared)
    target_link_libraries(kimi_uses_${name}
      INTERFACE $<$<NOT:$<BOOL:$<TARGET_PROPERTY:KIMI_PARTIAL_LINK>>>:${library}>)
  endforeach()
  set(KIMI_SHARED_DEPENDENCIES ${KIMI_SHARED_DEPENDENCIES} ${shared} PARENT_SCOPE)
endfunction()

set(KIMI_SHARED_DEPENDENCIES "")
kimi_dependency(abseil MODULES absl_hash)
kimi_dependency(pcre2 MODULES libpcre2-8>=10.40)
kimi_dependency(json HEADERS_ONLY MODULES nlohmann_json)
kimi_dependency(xxhash HEADERS_ONLY MODULES libxxhash>=0.8)
kimi_dependency(fmt HEADERS_ONLY MODULES fmt>=9)  # See src/base/fmt.cc.
if(KIMI_fmt_VERSION VERSION_GREATER_EQUAL 12)  # Keeps fmt::format() in <fmt/core.h>.
  target_compile_definitions(kimi_uses_fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

# kimi_install_notices(DESTINATION COMPONENT [package...])
#
# Installs Debian's copies of the licences of the code inside the library, and of these packages.
function(kimi_install_notices destination component)
  foreach(package libabsl-dev libfmt-dev libpcre2-dev libxxhash-dev nlohmann-json3-dev ${ARGN})
    file(REAL_PATH /usr/share/doc/${package}/copyright notice)
    install(FILES ${notice} DESTINATION ${destination} RENAME ${package}.txt
      COMPONENT ${component} OPTIONAL)
  endforeach()
endfunction()
