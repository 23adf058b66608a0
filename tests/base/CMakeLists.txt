kimi_test(base
  SOURCES blake2b_test.cc file_test.cc host_test.cc mapped_file_test.cc memory_test.cc numa_test.cc
    numeric_test.cc strings_test.cc thread_pool_test.cc utf8_test.cc
  LIBRARIES kimi_base)
