add_test(NAME server
  COMMAND Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(server PROPERTIES ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
set_property(TEST server APPEND PROPERTY ENVIRONMENT KIMI_PULL=$<BOOL:${KIMI_PULL}>)

if(KIMI_WITH_CUDA)
  include(../emulator/Nccl.cmake)
endif()
if(KIMI_EMULATE_NCCL)
  add_test(NAME server_deployed
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/deployed.py)
  set_tests_properties(server_deployed PROPERTIES SKIP_RETURN_CODE 77
    ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
endif()
