add_library(kimi_backend INTERFACE)
target_link_libraries(kimi_backend INTERFACE kimi_core kimi_encoding)

add_subdirectory(reference)
if(KIMI_WITHOUT_DEPENDENCIES)
  return()
endif()
add_subdirectory(cpu)

# KIMI_MODULE_ID tells apart builds that cannot share a module: it covers the version, the compiler,
# and every header whose types cross the seam.
set(seam
  include/kimi/device.h include/kimi/result.h src/backend/backend.h src/backend/communicator.h
  src/backend/cuda_layout.h src/backend/cuda_module.h src/backend/cuda_sizes.h src/backend/expert_store.h
  src/backend/cuda_vision_sizes.h src/backend/host_channel.h src/backend/host_link.h src/backend/mpi_module.h
  src/backend/operations.h src/backend/tallier.h src/backend/vision_pass.h src/base/memory.h
  src/checkpoint/media_settings.h src/checkpoint/vision_spec.h
  src/checkpoint/model_spec.h src/encoding/fp8_row.h src/encoding/matrix.h src/encoding/weights.h)
list(TRANSFORM seam PREPEND ${PROJECT_SOURCE_DIR}/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${seam})
set(digest "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}")
foreach(header IN LISTS seam)
  file(SHA256 ${header} content)
  string(SHA256 digest "${digest} ${content}")
endforeach()
string(SUBSTRING ${digest} 0 12 digest)
add_library(kimi_module_id INTERFACE)
target_compile_definitions(kimi_module_id INTERFACE KIMI_MODULE_ID="${PROJECT_VERSION}+${digest}")

kimi_library(loader SOURCES cuda_sizes.cc modules.cc
  LIBRARIES kimi_backend kimi_base ${CMAKE_DL_LIBS})
target_link_libraries(kimi_loader PRIVATE kimi_module_id)
kimi_library(thread_channels SOURCES thread_channels.cc LIBRARIES kimi_backend kimi_base)

set(KIMI_MPI AUTO CACHE STRING "Build the MPI module: ON, OFF, or AUTO for wherever MPI is")
set_property(CACHE KIMI_MPI PROPERTY STRINGS AUTO ON OFF)
if(KIMI_MPI STREQUAL AUTO AND NOT CMAKE_CROSSCOMPILING)
  # A search that fails stays in the cache, so it is made only once MPI is there.
  find_program(KIMI_MPICC mpicc)
  if(KIMI_MPICC)
    find_package(MPI 3 QUIET COMPONENTS C)
  endif()
elseif(KIMI_MPI AND NOT KIMI_MPI STREQUAL AUTO)
  find_package(MPI 3 REQUIRED COMPONENTS C)
endif()
if(KIMI_MPI AND MPI_C_FOUND)
  add_subdirectory(mpi)
endif()
