# Finds the CUDA Toolkit, if there is one, and sets how CUDA code is compiled. Afterwards
# KIMI_WITH_CUDA says whether the CUDA backend is built.

set(KIMI_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO for wherever nvcc 13 is")
set_property(CACHE KIMI_CUDA PROPERTY STRINGS AUTO ON OFF)

set(KIMI_WITH_CUDA OFF)
if(KIMI_CUDA)
  set(given_compiler "${CMAKE_CUDA_COMPILER}")
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  set(nvcc_version "")
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version ERROR_QUIET)
  endif()
  if(nvcc_version MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 13)
    set(KIMI_WITH_CUDA ON)
  elseif(NOT KIMI_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "KIMI_CUDA is ON but nvcc 13 or later was not found; set CMAKE_CUDA_COMPILER")
  elseif(CMAKE_CUDA_COMPILER)
    message(WARNING "Building without CUDA: ${CMAKE_CUDA_COMPILER} is not nvcc 13 or later")
    if(NOT given_compiler)
      unset(CMAKE_CUDA_COMPILER CACHE)
    endif()
  endif()
endif()
if(NOT KIMI_WITH_CUDA)
  return()
endif()

# Each architecture gets machine code and PTX. Later cards compile the PTX, and the emulator reads
# it, for which it must not be compressed.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80 90)  # Not in the cache, which may be a parent project's.
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
if(KIMI_CCACHE_LAUNCHER AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${KIMI_CCACHE_LAUNCHER})
endif()
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)

set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # Debian 12's CMake does not know that nvcc has it.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()

# The emulator reads source lines from the PTX. In machine code they would be a third of the module.
option(KIMI_CUDA_LINES "Keep source lines in the kernels' machine code, for NVIDIA's tools" OFF)

add_compile_options(
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<NOT:$<BOOL:${KIMI_CUDA_LINES}>>>:-Xptxas=--suppress-debug-info>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--no-compress;-lineinfo;--expt-relaxed-constexpr>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>"
  "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${KIMI_WERROR}>>:--Werror=all-warnings>")
