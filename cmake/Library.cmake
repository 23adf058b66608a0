# What users link: the two public tiers and the C ABI, with whatever they need from other folders.

set(public_code $<TARGET_OBJECTS:kimi_api> $<TARGET_OBJECTS:kimi_media> $<TARGET_OBJECTS:kimi_tools>)

# libkimi.so, which exports what the version script lists and nothing of its dependencies.
add_library(kimi SHARED ${public_code})
add_library(kimi::kimi ALIAS kimi)
target_include_directories(kimi PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/capi/include>)
target_compile_features(kimi INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)  # Not for C alone.
target_link_libraries(kimi PRIVATE kimi_api kimi_capi kimi_tools)
set(version_script ${PROJECT_SOURCE_DIR}/capi/kimi.map)
target_link_options(kimi PRIVATE
  LINKER:--as-needed LINKER:--exclude-libs,ALL LINKER:--version-script=${version_script})
if(NOT KIMI_SANITIZE)  # Clang leaves a sanitizer's runtime to the program.
  target_link_options(kimi PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(kimi PROPERTIES
  SOVERSION 1 VERSION 1.${PROJECT_VERSION} LINK_DEPENDS ${version_script})

# The same for C++ that uses only kimi.h, and should not be made C++20.
add_library(kimi_c INTERFACE)
add_library(kimi::c ALIAS kimi_c)
set_target_properties(kimi_c PROPERTIES EXPORT_NAME c)
target_include_directories(kimi_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/capi/include>)
target_link_libraries(kimi_c INTERFACE $<LINK_ONLY:kimi>)

# libkimi.a, for the Rust crate: one object in which only the C functions are global, so that it is
# as sealed as libkimi.so. libkimi.a.needs lists the shared libraries that it leaves to the program,
# beside the C and C++ runtimes.
add_executable(kimi_object EXCLUDE_FROM_ALL ${public_code})
target_link_libraries(kimi_object PRIVATE kimi_api kimi_capi kimi_tools)
target_link_options(kimi_object PRIVATE -r -nostdlib LINKER:--force-group-allocation)
set_target_properties(kimi_object PROPERTIES
  KIMI_PARTIAL_LINK ON SUFFIX .o RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/static)
set(archive ${PROJECT_BINARY_DIR}/static/libkimi.a)
add_custom_command(OUTPUT ${archive}
  # GCC's "unique" symbols can be made local only once they are weak.
  COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard --weaken-symbol=_Z* $<TARGET_FILE:kimi_object> kimi.o
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=kimi_* kimi.o
  COMMAND ${CMAKE_AR} rcs ${archive} kimi.o
  DEPENDS kimi_object
  WORKING_DIRECTORY ${PROJECT_BINARY_DIR}/static
  VERBATIM)
add_custom_target(kimi_static DEPENDS ${archive})
list(JOIN KIMI_SHARED_DEPENDENCIES "\n" needs)
file(CONFIGURE OUTPUT ${archive}.needs CONTENT "${needs}")
