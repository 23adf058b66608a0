kimi_library(model
  SOURCES decoder.cc head.cc indexer.cc kda.cc mla.cc moe.cc moonvit.cc residual.cc rope.cc step.cc
          tally.cc taps.cc draft/attention.cc draft/context.cc draft/draft.cc draft/heads.cc
  LIBRARIES kimi_backend kimi_base)
