# What CPack makes: a tarball of everything, and Debian packages of libkimi and of each module.

set(CPACK_GENERATOR TGZ)
find_program(KIMI_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(KIMI_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_NAME libkimi)
set(CPACK_PACKAGE_VENDOR "The libkimi project")
set(CPACK_PACKAGE_CONTACT ${CPACK_PACKAGE_VENDOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME libkimi-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)

set(CPACK_DEBIAN_MAIN_PACKAGE_NAME libkimi)
set(CPACK_DEBIAN_MAIN_PACKAGE_SHLIBDEPS ON)
set(depends "")
if(KIMI_PULL)  # libcurl only recommends them, and cannot reach a hub without.
  list(APPEND depends ca-certificates)
endif()
# dpkg-shlibdeps does not see libraries that are loaded on demand.
foreach(library IN LISTS KIMI_CODEC_FILES)
  execute_process(COMMAND dpkg-query --search ${library} OUTPUT_VARIABLE owner ERROR_QUIET)
  if(owner MATCHES "^[^:]+")
    list(APPEND depends ${CMAKE_MATCH_0})
  endif()
endforeach()
list(JOIN depends ", " CPACK_DEBIAN_MAIN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_MAIN_PACKAGE_SUGGESTS ffmpeg)
set(CPACK_DEBIAN_MAIN_DESCRIPTION "The library, its C and C++ headers, and the kimi tool.")

# NVIDIA's libraries come in many ways, so the package does not depend on any package of them.
set(CPACK_DEBIAN_CUDA_PACKAGE_NAME libkimi-cuda)
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "libkimi (= ${PROJECT_VERSION})")
set(CPACK_DEBIAN_CUDA_DESCRIPTION "The CUDA backend. It needs the CUDA 13 runtime and cuBLAS.")

set(CPACK_DEBIAN_MPI_PACKAGE_NAME libkimi-mpi)
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "libkimi (= ${PROJECT_VERSION})")
# An MPI that is in no package, as on many clusters, would make dpkg-shlibdeps fail.
if(MPI_C_HEADER_DIR MATCHES "^/usr/(include|lib)/")
  set(CPACK_DEBIAN_MPI_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_MPI_PACKAGE_RECOMMENDS "openmpi-bin | mpich")
endif()
set(CPACK_DEBIAN_MPI_DESCRIPTION "The MPI module, which splits a model among processes.")

foreach(component RUNTIME DEVELOPMENT TOOL)
  set(CPACK_COMPONENT_${component}_GROUP main)
endforeach()

include(CPack)
