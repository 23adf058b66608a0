find_package(absl REQUIRED)

# These go through libkimi.so, as a user's program does.
kimi_test(chat
  SOURCES
    constraint_test.cc fixture.cc media_test.cc parse_test.cc render_test.cc reply_test.cc
    request_test.cc
  LIBRARIES kimi kimi_test_checkpoints absl::strings kimi_uses_json)
