kimi_library(text
  SOURCES bpe_tokenizer.cc byte_pairs.cc pretokenizer.cc text_stream.cc
  LIBRARIES kimi_base kimi_uses_pcre2)
