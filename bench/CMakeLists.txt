find_package(benchmark REQUIRED)

add_executable(kimi-bench-kernels
  attention_bench.cc cpu_flags.cc harness.cc k3_bench.cc limits_bench.cc products_bench.cc
  ${PROJECT_SOURCE_DIR}/tests/support/cache_values.cc
  ${PROJECT_SOURCE_DIR}/tests/support/random_matrix.cc)
target_include_directories(kimi-bench-kernels PRIVATE . ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kimi-bench-kernels PRIVATE kimi_backend_cpu benchmark::benchmark)

add_executable(kimi-bench-vision
  cpu_flags.cc vision_bench.cc
  ${PROJECT_SOURCE_DIR}/tests/backend/random_tower.cc
  ${PROJECT_SOURCE_DIR}/tests/support/random_matrix.cc)
target_include_directories(kimi-bench-vision PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kimi-bench-vision PRIVATE kimi_backend_cpu kimi_model)

add_executable(kimi-bench-fitting cpu_flags.cc fitting_bench.cc)
target_link_libraries(kimi-bench-fitting PRIVATE kimi_backend_cpu kimi_fitting benchmark::benchmark)

add_executable(kimi-bench-grammar
  grammar_bench.cc ${PROJECT_SOURCE_DIR}/tests/grammar/real_vocabulary.cc)
target_include_directories(kimi-bench-grammar PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kimi-bench-grammar
  PRIVATE kimi_checkpoint kimi_grammar kimi_text benchmark::benchmark)

add_executable(kimi-bench-decode bindings/decode.cc)
target_link_libraries(kimi-bench-decode PRIVATE kimi)

add_executable(kimi-bench-disk disk_bench.cc)
target_link_libraries(kimi-bench-disk PRIVATE kimi Threads::Threads)

add_executable(kimi-bench-drafts drafts_bench.cc)
target_link_libraries(kimi-bench-drafts PRIVATE kimi_engine)

if(KIMI_WITH_CUDA)
  include(${PROJECT_SOURCE_DIR}/tests/gpu/Workloads.cmake)
  add_executable(kimi-bench-gpu gpu_bench.cc)
  target_link_libraries(kimi-bench-gpu PRIVATE kimi_gpu_workloads benchmark::benchmark)
endif()
