kimi_test(checkpoint
  SOURCES
    compare.cc config_test.cc cubic_test.cc fingerprint_test.cc gguf_test.cc json_test.cc k3_test.cc
    locate_test.cc mutation_test.cc nvfp4_test.cc quantization_test.cc reference_test.cc safetensors_test.cc
    export_test.cc importance_test.cc slots_test.cc vocabulary_test.cc written_test.cc
  LIBRARIES kimi_checkpoint kimi_test_checkpoints)
