kimi_test(backend
  SOURCES attention_test.cc backend_suite.cc best_token_test.cc decoding_test.cc experts_test.cc
          fp8_cache_test.cc indexer_test.cc kda_test.cc linear_test.cc random_tower.cc rounding.cc
          rows_test.cc staging_test.cc vision_test.cc
  LIBRARIES kimi_backend_cpu kimi_backend_reference kimi_model kimi_test_weights
            kimi_test_reference_matrices)

# The AVX-512 kernels once more, for processors without it. Under a sanitizer they take too long.
if(TARGET kimi_kernels_avx512 AND NOT KIMI_SANITIZE)
  kimi_cpu_kernels(stand_in ISA avx512 VECTOR_BYTES 64
    SOURCES avx512/bf16.cc avx512/small_codebooks.cc avx512/vision_bf16.cc x86/q2k_direct.cc
    FLAGS -O1 -mavx2 -mfma -mf16c -Davx512=avx512_stand_in)
  target_include_directories(kimi_kernels_stand_in PRIVATE stand_in)
  set_target_properties(kimi_kernels_stand_in PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(backend_test PRIVATE kimi_kernels_stand_in)
  target_compile_definitions(backend_test PRIVATE KIMI_WITH_STAND_IN)
endif()

# A module that says it is from another build.
add_library(foreign_module MODULE foreign_module.cc)
target_link_libraries(foreign_module PRIVATE kimi_backend)
set_target_properties(foreign_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

kimi_test(thread_channels SOURCES thread_channels_test.cc LIBRARIES kimi_thread_channels)

kimi_test(modules SOURCES modules_test.cc LIBRARIES kimi_loader)
target_compile_definitions(modules_test PRIVATE
  KIMI_FOREIGN_MODULE="$<TARGET_FILE:foreign_module>" KIMI_LIBRARY="$<TARGET_FILE:kimi>"
  KIMI_WITH_CUDA=$<BOOL:${KIMI_WITH_CUDA}>)
add_dependencies(modules_test foreign_module kimi kimi_modules)

foreach(isa avx2 avx512 neon)
  if(TARGET kimi_kernels_${isa})
    add_test(NAME ${isa}_code_is_confined COMMAND_EXPAND_LISTS
      COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_confined.py ${CMAKE_NM} ${isa}
              $<TARGET_OBJECTS:kimi_kernels_${isa}>)
  endif()
endforeach()
