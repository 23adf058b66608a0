# libkimi-mpi.so, which libkimi.so loads from its own folder.
add_library(kimi-mpi MODULE module.cc mpi_channel.cc wire.cc)
target_link_libraries(kimi-mpi PRIVATE kimi_backend kimi_module_id MPI::MPI_C)
target_compile_definitions(kimi-mpi PRIVATE MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/module.map)
target_link_options(kimi-mpi PRIVATE LINKER:--version-script=${exports})
set_target_properties(kimi-mpi PROPERTIES LINK_DEPENDS ${exports})
