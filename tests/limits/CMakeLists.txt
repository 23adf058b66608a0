add_library(kimi_test_capped STATIC capped.cc)
target_link_libraries(kimi_test_capped PUBLIC kimi_test_support)
string(REPLACE "," "+" sanitizers "${KIMI_SANITIZE}")
target_compile_definitions(kimi_test_capped PUBLIC KIMI_SANITIZED=$<BOOL:${sanitizers}>)

kimi_test(limits
  SOURCES capped_test.cc engine_growth_test.cc files_test.cc requests_test.cc
  LIBRARIES kimi_test_capped kimi_test_checkpoints kimi_test_small_grammar kimi_test_toy_chat
            kimi_test_transactions kimi_api)
target_compile_options(limits_test PRIVATE -O0)  # Its time is spent in the library.

kimi_test(option_limits SOURCES model_options_test.cc LIBRARIES kimi kimi_test_capped)
