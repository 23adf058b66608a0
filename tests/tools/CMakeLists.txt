kimi_test(tools SOURCES inspect_test.cc verify_test.cc LIBRARIES kimi_tools kimi_test_checkpoints)
