# Programs that use libkimi.so through its public headers, as any other project would.

add_executable(generate_c c/generate.c)
target_link_libraries(generate_c PRIVATE kimi)

foreach(name batch fork_and_save generate)
  add_executable(${name}_cpp cpp/${name}.cc)
  target_link_libraries(${name}_cpp PRIVATE kimi)
endforeach()

add_subdirectory(cli)
