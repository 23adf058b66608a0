add_library(kimi_fuzz_targets OBJECT
  files/bundle.cc files/config.cc files/containers.cc files/imatrix.cc files/models.cc
  files/session.cc files/tokenizer.cc
  requests/output.cc requests/picture.cc requests/request.cc requests/schema.cc
  tools/recipes.cc tools/saved_work.cc target.cc)
target_link_libraries(kimi_fuzz_targets
  PUBLIC kimi_test_checkpoints kimi_test_small_grammar kimi_test_toy_chat kimi_tools)

kimi_test(fuzz_replay SOURCES replay_test.cc LIBRARIES kimi_fuzz_targets)
target_compile_definitions(fuzz_replay_test
  PRIVATE KIMI_FUZZ_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")

if(KIMI_SANITIZE MATCHES fuzzer)
  add_executable(kimi-fuzz main.cc)
  target_link_libraries(kimi-fuzz PRIVATE kimi_fuzz_targets)
  target_link_options(kimi-fuzz PRIVATE -fsanitize=fuzzer -fuse-ld=lld)
else()  # A replay spends its time in the library.
  target_compile_options(kimi_fuzz_targets PRIVATE -O0)
endif()
