# What the wheel holds besides the Python code. scikit-build-core installs only this component.

# A wheel cannot hold symbolic links, so the library is one file with no version in its name.
set_property(TARGET kimi PROPERTY VERSION)
set_property(TARGET kimi PROPERTY SOVERSION)
install(TARGETS kimi LIBRARY DESTINATION kimi COMPONENT python)

# They look for the CUDA runtime and MPI where the build found them, if the loader has no others.
foreach(module kimi-cuda kimi-mpi)
  if(TARGET ${module})
    set_property(TARGET ${module} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${module} LIBRARY DESTINATION kimi COMPONENT python)
  endif()
endforeach()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples/demo/model/ DESTINATION kimi/demo COMPONENT python)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples/demo/draft/ DESTINATION kimi/demo-draft
  COMPONENT python)
kimi_install_notices(kimi/third-party python)
