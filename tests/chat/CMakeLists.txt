find_package(absl REQUIRED)

# Whoever links it brings the public API, from libkimi.so or from kimi_api, and names that after it.
add_library(kimi_test_toy_chat STATIC fixture.cc)
target_link_libraries(kimi_test_toy_chat PUBLIC kimi_test_checkpoints absl::strings)
target_compile_options(kimi_test_toy_chat PRIVATE -O0)

# These go through libkimi.so, as a user's program does.
kimi_test(chat
  SOURCES
    constraint_test.cc media_test.cc parse_test.cc render_test.cc reply_test.cc request_test.cc
  LIBRARIES kimi_test_toy_chat kimi kimi_uses_json)
