kimi_library(tools
  SOURCES inspect.cc
    file_check.cc file_scan.cc known_hashes.cc verify.cc vision.cc
  LIBRARIES kimi_checkpoint kimi_engine)
