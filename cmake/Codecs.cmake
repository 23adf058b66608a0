# The libraries that decode pictures, each of which is optional. The build takes only their headers
# and the names under which to load them: see src/media/codec_library.h.

set(KIMI_CODECS png jpeg webp CACHE STRING "The picture formats to decode, if their headers are found")

# kimi_codec(NAME MODULE)
#
# The target kimi_uses_NAME, which defines KIMI_<NAME>_LIBRARY. Adds NAME to KIMI_FOUND_CODECS, and
# the library to KIMI_CODEC_FILES.
function(kimi_codec name module)
  if(NOT name IN_LIST KIMI_CODECS)
    return()
  endif()
  pkg_check_modules(KIMI_${name} QUIET ${module})
  set(dynamic_section "")
  if(KIMI_${name}_FOUND)
    list(GET KIMI_${name}_LINK_LIBRARIES 0 library)
    execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${library}
      OUTPUT_VARIABLE dynamic_section ERROR_QUIET)
  endif()
  if(NOT dynamic_section MATCHES "SONAME +([^\n]+)")
    message(STATUS "libkimi will not decode ${name}: pkg-config finds no shared ${module}")
    return()
  endif()
  string(TOUPPER KIMI_${name}_LIBRARY macro)
  add_library(kimi_uses_${name} INTERFACE)
  target_include_directories(kimi_uses_${name} SYSTEM INTERFACE ${KIMI_${name}_INCLUDE_DIRS})
  target_compile_definitions(kimi_uses_${name} INTERFACE ${macro}="${CMAKE_MATCH_1}")
  set(KIMI_FOUND_CODECS ${KIMI_FOUND_CODECS} ${name} PARENT_SCOPE)
  file(REAL_PATH ${library} library)
  set(KIMI_CODEC_FILES ${KIMI_CODEC_FILES} ${library} PARENT_SCOPE)
endfunction()

set(KIMI_FOUND_CODECS "")
set(KIMI_CODEC_FILES "")
kimi_codec(png libpng>=1.6)
kimi_codec(jpeg libjpeg)
kimi_codec(webp libwebp)
