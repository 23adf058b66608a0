cmake_minimum_required(VERSION 3.25)
project(kimi VERSION 0.1.0 LANGUAGES C CXX)

option(KIMI_BUILD_EXAMPLES "Build the kimi tool and the examples" ${PROJECT_IS_TOP_LEVEL})
option(KIMI_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(KIMI_BUILD_BENCHMARKS "Build the kernel benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(KIMI_WERROR "Treat compiler warnings as errors" OFF)
set(KIMI_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

foreach(folder base encoding checkpoint text sampling backend model engine api tools)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${folder}/CMakeLists.txt)
    add_subdirectory(src/${folder})
  endif()
endforeach()

if(KIMI_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
