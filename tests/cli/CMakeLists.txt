if(NOT KIMI_BUILD_EXAMPLES)
  return()
endif()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME cli
  COMMAND Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(cli PROPERTIES ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
set_property(TEST cli APPEND PROPERTY ENVIRONMENT KIMI_PULL=$<BOOL:${KIMI_PULL}>
  KIMI_SANITIZE=${KIMI_SANITIZE})

if(KIMI_WITH_CUDA)
  add_test(NAME cli_cuda COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/emulated.py)
  set_tests_properties(cli_cuda PROPERTIES ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
endif()

if(TARGET kimi-mpi AND NOT KIMI_SANITIZE)  # Open MPI itself leaks and races.
  add_test(NAME cli_mpi COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/launched.py)
  set_tests_properties(cli_mpi PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>;KIMI_SERVER=$<BOOL:${KIMI_SERVER}>")
endif()
