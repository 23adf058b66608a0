# What needs only the standard library, and is all that the CUDA module takes from here.
kimi_library(core SOURCES memory.cc status.cc)
if(KIMI_WITHOUT_DEPENDENCIES)
  return()
endif()

kimi_library(base
  SOURCES
    checksum.cc file.cc host.cc json_parser.cc json_writer.cc mapped_file.cc thread_pool.cc utf8.cc
    value.cc
  LIBRARIES
    kimi_core absl::cleanup absl::function_ref fmt::fmt
    nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(kimi_base SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
