find_package(CLI11 REQUIRED)

add_executable(kimi_cli
  bench.cc chat.cc chat_probes.cc inspect.cc logits.cc run.cc tokenize.cc
  chat_view.cc interrupt.cc io.cc json.cc main.cc model_flags.cc npy_writer.cc sampler_flags.cc)
set_target_properties(kimi_cli PROPERTIES OUTPUT_NAME kimi)
target_link_libraries(kimi_cli PRIVATE kimi CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
set_source_files_properties(chat.cc run.cc PROPERTIES
  COMPILE_DEFINITIONS KIMI_DEMO_MODEL="${PROJECT_SOURCE_DIR}/examples/demo/model")

# The tool's time is spent in the library. Optimising its own code would only slow the build.
target_compile_options(kimi_cli PRIVATE -O0)

add_subdirectory(server)
