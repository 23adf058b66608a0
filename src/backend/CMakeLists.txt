add_library(kimi_backend INTERFACE)
target_link_libraries(kimi_backend INTERFACE kimi_core kimi_encoding)

add_subdirectory(reference)
add_subdirectory(cpu)
