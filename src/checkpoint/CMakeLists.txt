kimi_library(checkpoint
  SOURCES
    gguf_file.cc gguf_split.cc gguf_types.cc gguf_vocabulary.cc json.cc locate.cc model_spec.cc
    model_weights.cc settings.cc tensor_table.cc tiktoken_vocabulary.cc value.cc vocabulary.cc
  LIBRARIES
    kimi_base kimi_encoding absl::flat_hash_map absl::flat_hash_set absl::function_ref
    absl::inlined_vector absl::strings nlohmann_json::nlohmann_json)
