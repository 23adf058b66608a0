kimi_library(api
  SOURCES generation.cc model.cc sampler.cc saving.cc session.cc stepping.cc tokenizer.cc version.cc
  LIBRARIES kimi_engine kimi_sampling kimi_text absl::inlined_vector)
