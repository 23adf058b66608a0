# Programs that use libkimi.so through its public headers, as any other project would.

foreach(name batch chat generate)
  add_executable(${name}_c c/${name}.c)
  target_link_libraries(${name}_c PRIVATE kimi)
endforeach()

foreach(name batch chat fork_and_save generate)
  add_executable(${name}_cpp cpp/${name}.cc)
  target_link_libraries(${name}_cpp PRIVATE kimi)
endforeach()

add_subdirectory(cli)
