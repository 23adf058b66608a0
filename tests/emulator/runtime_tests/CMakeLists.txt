# Tests of the launcher and of the stand-ins for the CUDA runtime and cuBLAS. They expect these
# architectures, whichever the backend is built for.
add_library(kimi_emulator_kernels STATIC kernels.cu)
set_target_properties(kimi_emulator_kernels PROPERTIES CUDA_ARCHITECTURES "80;90")
target_link_libraries(kimi_emulator_kernels PUBLIC kimi_emulator_control CUDA::cudart)

kimi_emulated_test(emulator_runtime ARCH sm_80 sm_89 sm_90 OPTIONS --gpus 2
  SOURCES
    capture_test.cc
    cublas_test.cc
    fixture.cc
    kernel_test.cc
    launcher_test.cc
    memory_test.cc
    module_test.cc
    stream_test.cc
  LIBRARIES kimi_emulator_kernels CUDA::cublas)

kimi_emulated_test(emulator_peers OPTIONS --gpus 2
  SOURCES fixture.cc peer_test.cc
  LIBRARIES kimi_emulator_kernels)

if(KIMI_EMULATE_NCCL)
  kimi_emulated_test(emulator_nccl OPTIONS --gpus 2
    SOURCES fixture.cc nccl_test.cc
    LIBRARIES kimi_emulator_kernels ${CUDA_nccl_LIBRARY})
  target_include_directories(emulator_nccl_test SYSTEM PRIVATE ${KIMI_NCCL_INCLUDE_DIR})
endif()

# The module libNAME.so for module_test.cc, with the architectures that follow.
function(kimi_emulator_plugin name)
  add_library(${name} MODULE plugin.cu)
  set_target_properties(${name} PROPERTIES
    CUDA_ARCHITECTURES "${ARGN}"
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(emulator_runtime_test ${name})
endfunction()
kimi_emulator_plugin(plugin_ptx 80-virtual 86-virtual 100-virtual)
kimi_emulator_plugin(plugin_90a 90 90a)
kimi_emulator_plugin(plugin_no_ptx 80-real 90-real 75-virtual)

add_executable(kimi_emulator_probe probe.cc)
set_target_properties(kimi_emulator_probe PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(kimi_emulator_probe PRIVATE kimi_emulator_kernels)
add_dependencies(emulator_runtime_test kimi_emulator_probe)

target_compile_definitions(emulator_runtime_test PRIVATE
  KIMI_EMULATE="$<TARGET_FILE:kimi-emulate>"
  KIMI_PLUGIN_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
  KIMI_PROBE="$<TARGET_FILE:kimi_emulator_probe>")
