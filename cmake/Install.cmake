# What `cmake --install` copies. Nothing in it names the prefix, so it can be moved afterwards.

include(CMakePackageConfigHelpers)

install(TARGETS kimi EXPORT kimi
  LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kimi_c EXPORT kimi INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ capi/include/ TYPE INCLUDE COMPONENT development)
kimi_install_notices(${CMAKE_INSTALL_DOCDIR}/third-party runtime libcli11-dev)

# find_package(kimi)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/kimi)
install(EXPORT kimi NAMESPACE kimi:: FILE kimiConfig.cmake DESTINATION ${package_dir}
  COMPONENT development)
write_basic_package_version_file(kimiConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kimiConfigVersion.cmake DESTINATION ${package_dir}
  COMPONENT development)

# pkg-config kimi
foreach(folder PREFIX FULL_INCLUDEDIR)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_${folder} BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
    OUTPUT_VARIABLE libdir_to_${folder})
endforeach()
configure_file(cmake/kimi.pc.in kimi.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/kimi.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
  COMPONENT development)

if(TARGET kimi_cli)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
    OUTPUT_VARIABLE bindir_to_libdir)
  set_target_properties(kimi_cli PROPERTIES INSTALL_RPATH $ORIGIN/${bindir_to_libdir})
  install(TARGETS kimi_cli COMPONENT tool)
  install(DIRECTORY examples/demo/model/ DESTINATION ${CMAKE_INSTALL_DATADIR}/kimi/demo
    COMPONENT tool)
  install(FILES examples/demo/README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME demo-model.md
    COMPONENT tool)
endif()

# The module looks for the CUDA runtime where the build found it, if the loader has no other. It is
# optional because `make run` does not build it on a machine with no GPU.
if(TARGET kimi-cuda)
  set_target_properties(kimi-cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kimi-cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda OPTIONAL)
endif()

# Likewise for MPI, which `make run` never builds.
if(TARGET kimi-mpi)
  set_target_properties(kimi-mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kimi-mpi LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT mpi OPTIONAL)
endif()
