kimi_library(backend_reference
  SOURCES attention.cc feed_forward.cc kda.cc linear.cc
  LIBRARIES kimi_backend)
