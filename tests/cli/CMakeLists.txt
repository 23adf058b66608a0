if(NOT KIMI_BUILD_EXAMPLES)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME cli
  COMMAND Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(cli PROPERTIES ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
set_property(TEST cli APPEND PROPERTY ENVIRONMENT KIMI_PULL=$<BOOL:${KIMI_PULL}>)

if(KIMI_WITH_CUDA)
  add_test(NAME cli_cuda COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/emulated.py)
  set_tests_properties(cli_cuda PROPERTIES ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
endif()
