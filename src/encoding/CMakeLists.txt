kimi_library(encoding
  SOURCES block_quants.cc codebook_quants.cc columns.cc cubic.cc elements.cc finite.cc fp8_row.cc
          k_quants.cc matrix.cc q8_0.cc scales.cc transcode.cc
  LIBRARIES kimi_core)
# Formats are defined by float32 steps that each round.
target_compile_options(kimi_encoding PRIVATE -ffp-contract=off)

add_subdirectory(fitting)
