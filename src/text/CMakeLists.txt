kimi_library(text
  SOURCES bpe_tokenizer.cc byte_pairs.cc pretokenizer.cc text_stream.cc
  LIBRARIES kimi_base absl::flat_hash_map absl::function_ref absl::strings PkgConfig::PCRE2)
