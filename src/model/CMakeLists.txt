kimi_library(model
  SOURCES decoder.cc indexer.cc kda.cc mla.cc moe.cc moonvit.cc residual.cc rope.cc step.cc
  LIBRARIES kimi_backend kimi_base)
