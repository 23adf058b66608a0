# The C ABI, linked into libkimi.so. It sees only the public C++ headers.
add_library(kimi_capi OBJECT
  chat.cc error.cc generation.cc media.cc model.cc options.cc plan.cc sampler.cc session.cc
  tokenizer.cc translate.cc world.cc)
target_include_directories(kimi_capi
  PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/include
  PRIVATE ${PROJECT_SOURCE_DIR}/include)

# abidiff reads the functions' and structs' types from the debugging information.
target_compile_options(kimi_capi PRIVATE -g -fdebug-prefix-map=${PROJECT_BINARY_DIR}=.)
