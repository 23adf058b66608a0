kimi_test(media
  SOURCES media_test.cc preparation_test.cc prompt_test.cc
  LIBRARIES kimi_chat kimi_checkpoint)

# The tests of files write them with the codecs' own encoders.
pkg_check_modules(ENCODERS QUIET IMPORTED_TARGET libpng libjpeg libwebp)
if(KIMI_FOUND_CODECS STREQUAL "png;jpeg;webp" AND ENCODERS_FOUND)
  target_sources(media_test PRIVATE encoders.cc files_test.cc golden_test.cc)
  target_link_libraries(media_test PRIVATE PkgConfig::ENCODERS)
endif()
target_compile_options(media_test PRIVATE -O0)

# For check_pillow.py.
add_executable(media_driver driver.cc)
set_target_properties(media_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_link_libraries(media_driver PRIVATE kimi_media)
