target_sources(kimi_cli PRIVATE serve.cc)

if(NOT KIMI_SERVER)
  target_sources(kimi_cli PRIVATE absent.cc)
  return()
endif()

# cpp-httplib installs a CMake package, but Debian 12 has only a file for pkg-config.
find_package(httplib CONFIG QUIET GLOBAL)
if(httplib_FOUND)
  target_link_libraries(kimi_cli PRIVATE httplib::httplib)
else()
  pkg_check_modules(HTTPLIB QUIET IMPORTED_TARGET GLOBAL cpp-httplib>=0.11.4)
  if(NOT HTTPLIB_FOUND)
    message(FATAL_ERROR "kimi serve needs cpp-httplib; install it, or pass -DKIMI_SERVER=OFF")
  endif()
  target_link_libraries(kimi_cli PRIVATE PkgConfig::HTTPLIB)
endif()

target_sources(kimi_cli PRIVATE
  server.cc listener.cc connection.cc http.cc access.cc routes.cc
  chat_route.cc completion_route.cc page_route.cc tokenizer_routes.cc
  answer.cc chat_intake.cc job.cc slots.cc
  api_error.cc body.cc data_url.cc json_writer.cc logprobs.cc metrics.cc parameters.cc scoring.cc)
if(KIMI_PULL)
  target_sources(kimi_cli PRIVATE media_hosts.cc)
else()
  target_sources(kimi_cli PRIVATE media_hosts_absent.cc)
endif()
target_link_libraries(kimi_cli PRIVATE Threads::Threads)

file(READ page.html page)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"html(@page@)html\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
set_source_files_properties(page_route.cc TARGET_DIRECTORY kimi_cli PROPERTIES
  INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

# These go through every byte of a body and every logit of a prompt. json.cc instantiates the same
# parser as body.cc, and the linker may keep either copy.
set_source_files_properties(body.cc data_url.cc scoring.cc ../json.cc TARGET_DIRECTORY kimi_cli
  PROPERTIES COMPILE_OPTIONS -O1)
