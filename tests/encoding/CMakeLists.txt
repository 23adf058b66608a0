kimi_test(encoding
  SOURCES columns_test.cc finite_test.cc formats_test.cc matrix_test.cc q8_0_test.cc
          reference_test.cc
  LIBRARIES kimi_encoding kimi_test_reference_matrices kimi_test_weights)
