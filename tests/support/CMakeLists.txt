add_library(kimi_test_support STATIC files.cc)
target_include_directories(kimi_test_support
  PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(kimi_test_support
  PRIVATE KIMI_DEMO_MODEL="${PROJECT_SOURCE_DIR}/examples/demo/model")
target_link_libraries(kimi_test_support PUBLIC GTest::gtest GTest::gmock)

add_library(kimi_test_checkpoints STATIC
  gguf_writer.cc safetensors_writer.cc tiny_draft.cc tiny_model.cc tiny_tower.cc)
target_link_libraries(kimi_test_checkpoints PUBLIC kimi_test_support PRIVATE kimi_base)

add_library(kimi_test_reference_matrices STATIC reference_matrices.cc)
target_link_libraries(kimi_test_reference_matrices
  PUBLIC kimi_test_support kimi_encoding PRIVATE kimi_checkpoint)

add_library(kimi_test_weights STATIC
  cache_values.cc gqa_case.cc kda_case.cc random_matrix.cc row_cases.cc sparse_case.cc)
target_include_directories(kimi_test_weights PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kimi_test_weights PUBLIC kimi_backend)

add_library(kimi_test_wide_models STATIC wide_models.cc)
target_link_libraries(kimi_test_wide_models PUBLIC kimi_test_checkpoints PRIVATE kimi_test_weights)
add_executable(kimi-test-models write_models.cc)
target_link_libraries(kimi-test-models PRIVATE kimi_test_wide_models)
