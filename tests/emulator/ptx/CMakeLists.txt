# The PTX interpreter. Its interface is counters.h, fault.h, launch.h, memory.h and module.h,
# included as "ptx/launch.h".
add_library(kimi_ptx STATIC fault.cc memory.cc storage.cc)
target_include_directories(kimi_ptx PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
