kimi_library(model
  SOURCES decoder.cc mla.cc moe.cc rope.cc step.cc
  LIBRARIES kimi_backend kimi_base)
