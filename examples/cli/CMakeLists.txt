find_package(CLI11 REQUIRED)

add_executable(kimi_cli
  bench.cc chat.cc chat_probes.cc inspect.cc logits.cc run.cc tokenize.cc
  chat_view.cc demo_model.cc interrupt.cc io.cc json.cc main.cc model_flags.cc npy_writer.cc
  sampler_flags.cc)
set_target_properties(kimi_cli PROPERTIES OUTPUT_NAME kimi)
target_link_libraries(kimi_cli PRIVATE kimi CLI11::CLI11 kimi_fmt kimi_uses_json)

# The tool finds the demo model relative to itself: where it is installed, and by a link here.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_DATADIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
  OUTPUT_VARIABLE data)
set_source_files_properties(demo_model.cc PROPERTIES COMPILE_DEFINITIONS KIMI_DATA="${data}/kimi")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/bin/${data}/kimi)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/examples/demo/model ${PROJECT_BINARY_DIR}/bin/${data}/kimi/demo
  SYMBOLIC)

# The tool's time is spent in the library. Optimising its own code would only slow the build.
target_compile_options(kimi_cli PRIVATE -O0)

add_subdirectory(server)
