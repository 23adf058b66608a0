# kimi_library(NAME SOURCES file... [LIBRARIES target...])
#
# One folder of src/ as the static library kimi_NAME. Internal headers are included by their path
# below src/.
function(kimi_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_library(kimi_${name} STATIC ${arg_SOURCES})
  cmake_path(GET CMAKE_CURRENT_FUNCTION_LIST_DIR PARENT_PATH root)
  target_include_directories(kimi_${name} PUBLIC ${root}/include ${root}/src)
  target_link_libraries(kimi_${name} PUBLIC ${arg_LIBRARIES})
endfunction()
