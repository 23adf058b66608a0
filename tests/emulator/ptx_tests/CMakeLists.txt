# Tests of the PTX interpreter. Most plant a fault in a kernel, beside a twin without it.
include(../EmulatedTest.cmake)

# Only the emulator runs these, so they need no machine code.
set(CMAKE_CUDA_ARCHITECTURES 80-virtual)

kimi_emulated_test(ptx SOURCES checks_test.cu counters_test.cu pipeline_test.cu targets_test.cc
  LIBRARIES kimi_ptx)
target_include_directories(ptx_test PRIVATE ${PROJECT_SOURCE_DIR})

kimi_emulated_test(ptx_hopper ARCH sm_90 SOURCES hopper_forms_test.cu warpgroup_test.cu
  LIBRARIES kimi_cuda)

kimi_emulated_test(ptx_cutlass SOURCES cutlass_test.cu)
kimi_emulated_test(ptx_cutlass_sm90 ARCH sm_90 SOURCES cutlass_sm90_test.cu)
set_target_properties(ptx_hopper_test ptx_cutlass_sm90_test PROPERTIES CUDA_ARCHITECTURES 90a-virtual)
find_path(KIMI_CUTLASS_INCLUDE_DIR cutlass/gemm/device/gemm.h
  PATHS ${KIMI_CUTLASS_DIR} ENV KIMI_CUTLASS_DIR PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE)
# Their host code takes longer to optimise than to run.
target_compile_options(ptx_hopper_test PRIVATE -Xcompiler=-O0)
target_compile_options(ptx_cutlass_sm90_test PRIVATE -Xcompiler=-O0)
foreach(test ptx_cutlass ptx_cutlass_sm90)
  if(KIMI_CUTLASS_INCLUDE_DIR)
    target_include_directories(${test}_test SYSTEM PRIVATE ${KIMI_CUTLASS_INCLUDE_DIR})
    target_compile_definitions(${test}_test PRIVATE KIMI_HAVE_CUTLASS)
  else()
    set_tests_properties(${test} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED")
  endif()
endforeach()

add_executable(emulator_instructions instructions.cu)
set_target_properties(emulator_instructions PROPERTIES
  CUDA_ARCHITECTURES "80-virtual;90-virtual"
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_dependencies(emulator_instructions kimi-emulate)
foreach(arch sm_80 sm_90)
  add_test(NAME ptx_instructions_${arch}
    COMMAND kimi-emulate --arch ${arch} $<TARGET_FILE:emulator_instructions>)
endforeach()
