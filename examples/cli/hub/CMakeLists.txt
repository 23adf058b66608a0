# Finding a model in the cache needs no library.
target_sources(kimi_cli PRIVATE cache.cc environment.cc names.cc selection.cc)

if(NOT KIMI_PULL)
  target_sources(kimi_cli PRIVATE absent.cc)
  return()
endif()

pkg_check_modules(KIMI_HUB QUIET IMPORTED_TARGET GLOBAL libcurl>=7.68 libcrypto>=1.1)
if(NOT KIMI_HUB_FOUND)
  message(FATAL_ERROR "kimi pull needs libcurl and libcrypto; install them, or pass -DKIMI_PULL=OFF")
endif()
target_sources(kimi_cli PRIVATE
  blob_file.cc client.cc download.cc hashes.cc http.cc listing.cc pull.cc)
target_link_libraries(kimi_cli PRIVATE PkgConfig::KIMI_HUB Threads::Threads)
