kimi_library(media
  SOURCES
    absent_codecs.cc codec_library.cc data_url.cc headers.cc image.cc image_file.cc media.cc
    planning.cc preparation.cc resample.cc
  LIBRARIES kimi_base ${CMAKE_DL_LIBS})
# Pixels and sizes depend on every rounding.
target_compile_options(kimi_media PRIVATE -ffp-contract=off)

foreach(codec IN LISTS KIMI_FOUND_CODECS)
  target_sources(kimi_media PRIVATE ${codec}.cc)
  target_link_libraries(kimi_media PRIVATE kimi_uses_${codec})
endforeach()
