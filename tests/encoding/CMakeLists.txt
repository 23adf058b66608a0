kimi_test(encoding SOURCES matrix_test.cc LIBRARIES kimi_encoding)
