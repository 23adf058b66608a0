# What the wheel holds besides the Python code. scikit-build-core installs only this component.

# A wheel cannot hold symbolic links, so the library is one file with no version in its name.
set_property(TARGET kimi PROPERTY VERSION)
set_property(TARGET kimi PROPERTY SOVERSION)
install(TARGETS kimi LIBRARY DESTINATION kimi COMPONENT python)

if(TARGET kimi-cuda)
  # It looks for the CUDA runtime where the build found it, if the loader has no other.
  set_property(TARGET kimi-cuda PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS kimi-cuda LIBRARY DESTINATION kimi COMPONENT python)
endif()

install(DIRECTORY ${PROJECT_SOURCE_DIR}/examples/demo/model/ DESTINATION kimi/demo COMPONENT python)
kimi_install_notices(kimi/third-party python)
