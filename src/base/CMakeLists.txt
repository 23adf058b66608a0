kimi_library(base
  SOURCES errors.cc host.cc mapped_file.cc memory.cc thread_pool.cc
  LIBRARIES absl::cleanup absl::function_ref fmt::fmt Threads::Threads)
