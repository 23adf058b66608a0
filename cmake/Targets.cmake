# kimi_library(NAME SOURCES file... [LIBRARIES target...])
#
# One folder of src/ as the static library kimi_NAME. Internal headers are included by their path
# below src/.
function(kimi_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(kimi_${name} STATIC ${arg_SOURCES})
  target_include_directories(kimi_${name}
    PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(kimi_${name} PUBLIC ${arg_LIBRARIES})
endfunction()
