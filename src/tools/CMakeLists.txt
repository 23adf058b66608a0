kimi_library(tools
  SOURCES inspect.cc
  LIBRARIES kimi_checkpoint)
