add_library(kimi_backend INTERFACE)
target_link_libraries(kimi_backend INTERFACE kimi_core kimi_encoding)

add_subdirectory(reference)
if(NOT KIMI_WITHOUT_DEPENDENCIES)
  add_subdirectory(cpu)
endif()
