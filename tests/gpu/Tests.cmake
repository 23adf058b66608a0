# The checks in the emulator: all of them on sm_80, and at small sizes on sm_90.
add_dependencies(kimi-gpu-check kimi-emulate)
target_sources(kimi-gpu-check PRIVATE reference_checks.cc)
target_link_libraries(kimi-gpu-check PRIVATE kimi_test_reference_matrices)

function(kimi_gpu_check_shards arch shards)
  foreach(shard RANGE 1 ${shards})
    set(launches ${CMAKE_CURRENT_BINARY_DIR}/launches_${arch}_${shard}.txt)
    add_test(NAME gpu_${arch}_${shard}
      COMMAND kimi-emulate --arch ${arch} $<TARGET_FILE:kimi-gpu-check>
              --checks --shard ${shard}/${shards} --launches ${launches} ${ARGN})
    set_tests_properties(gpu_${arch}_${shard} PROPERTIES FIXTURES_SETUP gpu_launches)
    list(APPEND launch_files ${launches})
  endforeach()
  set(launch_files ${launch_files} PARENT_SCOPE)
endfunction()
kimi_gpu_check_shards(sm_80 5)
kimi_gpu_check_shards(sm_90 2 --small)

# The other knobs' candidates are tried by their kernels' own checks.
function(kimi_gpu_check_products name expand_rows least_blocks block_steps)
  add_test(NAME gpu_products_${name}
    COMMAND kimi-emulate $<TARGET_FILE:kimi-gpu-check> --small --filter "^(linear|ffn)/.*(INT4|FP8).*fast"
            --set products.expand_rows=${expand_rows} --set products.least_blocks=${least_blocks}
            --set products.block_steps=${block_steps})
endfunction()
kimi_gpu_check_products(low 96 1 4)
kimi_gpu_check_products(high 768 4 16)

# What a card would print. Here the times mean nothing.
add_test(NAME gpu_goals
  COMMAND kimi-emulate --arch sm_90 $<TARGET_FILE:kimi-gpu-check> --timings --filter "tp8/1$")
add_test(NAME gpu_sweep
  COMMAND kimi-emulate --arch sm_90 $<TARGET_FILE:kimi-gpu-check> --sweep --filter "scan_values|expand_rows")
set_tests_properties(gpu_goals PROPERTIES PASS_REGULAR_EXPRESSION "moe/k3/MXFP4/tp8/1 +11.7 +70 +25 +[0-9]")
set_tests_properties(gpu_sweep PROPERTIES PASS_REGULAR_EXPRESSION "64 +kda/12_heads/1x8192 [0-9].* best")
set_tests_properties(gpu_goals gpu_sweep PROPERTIES FAIL_REGULAR_EXPRESSION "FAILED|kimi-gpu-check:")

include(../emulator/Nccl.cmake)
if(KIMI_EMULATE_NCCL)
  add_test(NAME gpu_ranks_2
    COMMAND kimi-emulate --arch sm_80 --gpus 2 $<TARGET_FILE:kimi-gpu-check> --filter ^ranks/)
  add_test(NAME gpu_ranks_4
    COMMAND kimi-emulate --arch sm_90 --gpus 4 $<TARGET_FILE:kimi-gpu-check> --filter ^ranks/)
  add_test(NAME gpu_ranks_8
    COMMAND kimi-emulate --arch sm_90 --gpus 8 $<TARGET_FILE:kimi-gpu-check>
            --filter "^ranks/peer_sums/(as_nccl|any_bits|traffic)")
  add_test(NAME gpu_ranks_9
    COMMAND kimi-emulate --arch sm_80 --gpus 9 $<TARGET_FILE:kimi-gpu-check>
            --filter ^ranks/peer_sums/many_rounds)
  add_test(NAME gpu_ranks_without_peer_access
    COMMAND kimi-emulate --arch sm_89 --gpus 2 --no-peer-access $<TARGET_FILE:kimi-gpu-check>
            --filter "^ranks/peer_sums/(as_nccl|processes)")
endif()

add_test(NAME gpu_launches
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/launches_test.py ${launch_files})
set_tests_properties(gpu_launches PROPERTIES FIXTURES_REQUIRED gpu_launches)

add_test(NAME gpu_machine_code
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/machine_code_test.py $<TARGET_FILE:kimi-cuda>)
set_tests_properties(gpu_machine_code PROPERTIES SKIP_RETURN_CODE 77)

add_test(NAME gpu_hopper_assembly
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/hopper_assembly_test.py
          ${CUDAToolkit_BIN_DIR}/ptxas $<TARGET_OBJECTS:kimi_cuda_hopper>
  COMMAND_EXPAND_LISTS)
