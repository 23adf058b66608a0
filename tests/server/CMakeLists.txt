add_test(NAME server
  COMMAND Python3::Interpreter -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(server PROPERTIES ENVIRONMENT "KIMI_BIN=$<TARGET_FILE_DIR:kimi_cli>")
set_property(TEST server APPEND PROPERTY ENVIRONMENT KIMI_PULL=$<BOOL:${KIMI_PULL}>)
