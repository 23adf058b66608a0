# The CUDA backend. It needs the CUDA Toolkit and the standard library, and nothing else.
kimi_library(cuda
  SOURCES
    device.cc
    stream.cc
  LIBRARIES kimi_backend CUDA::cudart ${CMAKE_DL_LIBS})
target_include_directories(kimi_cuda PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
