kimi_test(capi
  SOURCES arguments_test.cc capi_test.cc chat_test.cc sessions_test.cc
  LIBRARIES kimi kimi_test_checkpoints)

# The header must stand alone as strict C99, and its structs must have no hidden padding.
add_test(NAME capi_header
  COMMAND ${CMAKE_C_COMPILER} -std=c99 -pedantic-errors -Wall -Wextra -Wpadded -Wstrict-prototypes
          -Werror -fsyntax-only -x c ${PROJECT_SOURCE_DIR}/capi/include/kimi.h)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME capi_exports COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/test_exports.py)
set_tests_properties(capi_exports PROPERTIES
  ENVIRONMENT "KIMI_LIBRARY=$<TARGET_FILE:kimi>;NM=${CMAKE_NM}")
