kimi_test(backend
  SOURCES attention_test.cc backend_suite.cc experts_test.cc linear_test.cc
  LIBRARIES kimi_backend_cpu kimi_backend_reference kimi_test_weights)

foreach(isa avx2 avx512)
  if(TARGET kimi_kernels_${isa})
    add_test(NAME ${isa}_code_is_confined COMMAND_EXPAND_LISTS
      COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_confined.py ${CMAKE_NM} ${isa}
              $<TARGET_OBJECTS:kimi_kernels_${isa}>)
  endif()
endforeach()
