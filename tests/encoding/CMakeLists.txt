kimi_test(encoding
  SOURCES columns_test.cc finite_test.cc fitting_test.cc formats_test.cc matrix_test.cc
          q8_0_test.cc reference_test.cc
  LIBRARIES kimi_backend_cpu kimi_encoding kimi_fitting kimi_test_reference_matrices
            kimi_test_weights)

foreach(isa avx2 avx512)
  if(TARGET kimi_fitting_${isa})
    add_test(NAME ${isa}_fitting_is_confined COMMAND_EXPAND_LISTS
      COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/tests/backend/check_confined.py ${CMAKE_NM}
              ${isa} $<TARGET_OBJECTS:kimi_fitting_${isa}>)
  endif()
endforeach()
