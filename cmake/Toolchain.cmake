# Language level, warnings, sanitizers and output folders for every target of the project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(KIMI_CCACHE ccache)
  if(KIMI_CCACHE)
    # ccache disregards the name of one folder. So the builds inside any checkouts share their
    # objects, and so do the builds outside one checkout, such as pip's and Cargo's.
    cmake_path(IS_PREFIX PROJECT_SOURCE_DIR ${PROJECT_BINARY_DIR} inside_checkout)
    if(inside_checkout)
      set(ccache_base ${PROJECT_SOURCE_DIR})
    else()
      set(ccache_base ${PROJECT_BINARY_DIR})
    endif()
    set(KIMI_CCACHE_LAUNCHER env CCACHE_BASEDIR=${ccache_base} ${KIMI_CCACHE})
    if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
      set(CMAKE_CXX_COMPILER_LAUNCHER ${KIMI_CCACHE_LAUNCHER})
      add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.>)
    endif()
  endif()
endif()

# Sources are compiled a dozen at a time, which halves a cold build. So a name in an anonymous
# namespace must be unique within its target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)

# The kernels are tuned at -O2. They get it too in a project that has chosen no build type, where
# they would otherwise not be optimised at all.
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(STRIP "${CMAKE_CXX_FLAGS_RELEASE} ${CMAKE_CXX_FLAGS}" CMAKE_CXX_FLAGS)
endif()

# Option structs are filled with designated initialisers, which leave fields out on purpose.
set(host_flags -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)  # It would take sources for headers.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wno-subobject-linkage>)
endif()
if(KIMI_WERROR)
  list(APPEND host_flags -Werror)
endif()
if(KIMI_SANITIZE)
  list(APPEND host_flags -fsanitize=${KIMI_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KIMI_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags}>")

# What a parent project's flags must not take away. Fast maths would remove the checks for NaN.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fexceptions;-frtti;-fno-fast-math>")

# A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose another library or CUDA runtime.
add_link_options(LINKER:--enable-new-dtags)
