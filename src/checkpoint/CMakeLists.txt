kimi_library(checkpoint
  SOURCES model_spec.cc model_weights.cc
  LIBRARIES kimi_base kimi_encoding absl::function_ref)
