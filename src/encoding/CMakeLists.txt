kimi_library(encoding
  SOURCES block_quants.cc elements.cc k_quants.cc matrix.cc
  LIBRARIES kimi_core)
