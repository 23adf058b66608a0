# The tests of the installed tree and of the Python package. Their programs have no sanitizer's runtime.
if(KIMI_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

if(KIMI_INSTALL AND KIMI_BUILD_EXAMPLES AND KIMI_SERVER)
  add_test(NAME install COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_install.py)
  set_property(TEST install PROPERTY ENVIRONMENT
    KIMI_BUILD=${PROJECT_BINARY_DIR} CUDA_VISIBLE_DEVICES=-1)
endif()

add_test(NAME python
  COMMAND Python3::Interpreter -B -m unittest discover -s ${PROJECT_SOURCE_DIR}/python/tests)
set_property(TEST python PROPERTY ENVIRONMENT
  KIMI_LIBRARY=$<TARGET_FILE:kimi> PYTHONPATH=${PROJECT_SOURCE_DIR}/python CC=${CMAKE_C_COMPILER}
  CUDA_VISIBLE_DEVICES=-1)
