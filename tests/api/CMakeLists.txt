# These go through libkimi.so, as a user's program does.
kimi_test(api
  SOURCES generation_test.cc model_test.cc session_test.cc
  LIBRARIES kimi kimi_test_checkpoints)

# A program of its own, as it replaces operator new.
kimi_test(allocation SOURCES allocation_test.cc LIBRARIES kimi kimi_test_checkpoints)
