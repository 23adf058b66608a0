# What needs only the standard library, and is all that the CUDA module takes from here.
kimi_library(core SOURCES memory.cc status.cc)
if(KIMI_WITHOUT_DEPENDENCIES)
  return()
endif()

add_library(kimi_fmt STATIC fmt.cc)
target_link_libraries(kimi_fmt PUBLIC kimi_uses_fmt)

kimi_library(base
  SOURCES
    blake2b.cc checksum.cc direct_file.cc disk.cc file.cc host.cc json_parser.cc json_writer.cc
    mapped_file.cc numa.cc read_ahead.cc strings.cc thread_pool.cc threads.cc utf8.cc value.cc
  LIBRARIES kimi_core kimi_fmt kimi_uses_abseil kimi_uses_json kimi_uses_xxhash Threads::Threads)

# xxHash must inline through function pointers, which -Og does not.
set_source_files_properties(checksum.cc PROPERTIES COMPILE_OPTIONS -O2)
