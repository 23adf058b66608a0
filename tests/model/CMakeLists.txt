kimi_test(model
  SOURCES decoder_test.cc rope_test.cc
  LIBRARIES kimi_engine kimi_test_checkpoints)
