kimi_test(text
  SOURCES bpe_tokenizer_test.cc golden_test.cc pretokenizer_test.cc text_stream_test.cc
  LIBRARIES kimi_checkpoint kimi_text)
