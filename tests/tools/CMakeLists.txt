kimi_test(tools
  SOURCES inspect_test.cc perplexity_test.cc quantize_faults_test.cc quantize_test.cc verify_test.cc
          ../checkpoint/compare.cc
  LIBRARIES kimi_tools kimi_test_checkpoints)
kimi_test(imatrix SOURCES imatrix_test.cc LIBRARIES kimi_tools kimi_test_wide_models)
