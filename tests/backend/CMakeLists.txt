kimi_test(backend
  SOURCES attention_test.cc backend_suite.cc best_token_test.cc experts_test.cc linear_test.cc
  LIBRARIES kimi_backend_cpu kimi_backend_reference kimi_test_weights)

# A module that says it is from another build.
add_library(foreign_module MODULE foreign_module.cc)
target_link_libraries(foreign_module PRIVATE kimi_backend)
set_target_properties(foreign_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

kimi_test(cuda_loader SOURCES cuda_loader_test.cc LIBRARIES kimi_cuda_loader)
target_compile_definitions(cuda_loader_test PRIVATE
  KIMI_FOREIGN_MODULE="$<TARGET_FILE:foreign_module>" KIMI_LIBRARY="$<TARGET_FILE:kimi>"
  KIMI_WITH_CUDA=$<BOOL:${KIMI_WITH_CUDA}>)
add_dependencies(cuda_loader_test foreign_module kimi kimi_modules)

foreach(isa avx2 avx512)
  if(TARGET kimi_kernels_${isa})
    add_test(NAME ${isa}_code_is_confined COMMAND_EXPAND_LISTS
      COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_confined.py ${CMAKE_NM} ${isa}
              $<TARGET_OBJECTS:kimi_kernels_${isa}>)
  endif()
endforeach()
