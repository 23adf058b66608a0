include_guard(GLOBAL)

# What kimi-gpu-check and kimi-bench-gpu share. It needs the CUDA Toolkit and nothing else.
find_package(Threads REQUIRED)
block()
  set(sources host_matrix.cc replicas.cc rig.cc sizes.cc tower.cc
      workloads.cc k3_workloads.cc vision_workloads.cc
      ../support/cache_values.cc ../support/kda_case.cc ../support/random_matrix.cc
      ../support/row_cases.cc ../support/sparse_case.cc)
  list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_LIST_DIR}/)
  add_library(kimi_gpu_workloads STATIC EXCLUDE_FROM_ALL ${sources})
endblock()
target_include_directories(kimi_gpu_workloads
  PUBLIC ${CMAKE_CURRENT_LIST_DIR}/.. ${CMAKE_CURRENT_LIST_DIR}/../emulator)
target_link_libraries(kimi_gpu_workloads PUBLIC kimi_cuda Threads::Threads ${CMAKE_DL_LIBS})
