# Programs that use libkimi.so through its public headers, as any other project would.

add_executable(generate_c c/generate.c)
target_link_libraries(generate_c PRIVATE kimi)

add_executable(generate_cpp cpp/generate.cc)
target_link_libraries(generate_cpp PRIVATE kimi)

add_subdirectory(cli)
