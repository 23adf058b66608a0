# These go through libkimi.so, as a user's program does.
kimi_test(chat
  SOURCES constraint_test.cc fixture.cc parse_test.cc render_test.cc reply_test.cc request_test.cc
  LIBRARIES kimi kimi_test_checkpoints absl::strings nlohmann_json::nlohmann_json)
