# The tests of the installed tree and of the Python package. Their programs have no sanitizer's runtime.
if(KIMI_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

if(KIMI_INSTALL AND KIMI_BUILD_EXAMPLES AND KIMI_SERVER)
  add_test(NAME install COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_install.py)
  set_property(TEST install PROPERTY ENVIRONMENT
    KIMI_BUILD=${PROJECT_BINARY_DIR} CUDA_VISIBLE_DEVICES=-1)
endif()

add_test(NAME packages_script
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/test_packages_script.py)

set(python_tests ${PROJECT_SOURCE_DIR}/python/tests)
set(package KIMI_LIBRARY=$<TARGET_FILE:kimi> PYTHONPATH=${PROJECT_SOURCE_DIR}/python)
add_test(NAME python COMMAND Python3::Interpreter -B -m unittest discover -s ${python_tests})
set_property(TEST python PROPERTY ENVIRONMENT ${package} CC=${CMAKE_C_COMPILER} CUDA_VISIBLE_DEVICES=-1)

if(KIMI_WITH_CUDA)
  add_test(NAME python_cuda COMMAND kimi-emulate ${Python3_EXECUTABLE} -B ${python_tests}/emulated.py)
  set_property(TEST python_cuda PROPERTY ENVIRONMENT ${package})
endif()
