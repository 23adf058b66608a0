kimi_library(api
  SOURCES generation.cc model.cc sampler.cc session.cc tokenizer.cc version.cc
  LIBRARIES kimi_engine kimi_sampling kimi_text)
