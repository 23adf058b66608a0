kimi_library(backend_reference
  SOURCES attention.cc feed_forward.cc gqa.cc kda.cc linear.cc vision.cc
  LIBRARIES kimi_backend)
