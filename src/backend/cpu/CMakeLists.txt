kimi_library(backend_cpu
  SOURCES attention.cc cpu_backend.cc feed_forward.cc kernels.cc router.cc team.cc
  LIBRARIES kimi_backend kimi_base)

set(shared_kernels attend decode elementwise entry_points float_direct float_panels int8_direct
                   int8_panels stage)
list(TRANSFORM shared_kernels REPLACE "(.+)" "kernels/\\1.cc")

# Compiles the shared kernels in the namespace kimi::cpu::ISA, on the primitives of ISA/simd.h.
#
# They are always optimised. Otherwise inline functions from other namespaces would be emitted with
# these instructions, and the linker could pick those copies for the whole library; a test checks
# that there are none.
function(kimi_cpu_kernels isa)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "VECTOR_BYTES" "FLAGS;SOURCES")
  add_library(kimi_kernels_${isa} OBJECT ${shared_kernels} ${arg_SOURCES})
  target_link_libraries(kimi_kernels_${isa} PRIVATE kimi_backend)
  target_compile_definitions(kimi_kernels_${isa} PRIVATE
    KIMI_ISA=${isa} KIMI_VECTOR_BYTES=${arg_VECTOR_BYTES} KIMI_SIMD_HEADER="backend/cpu/${isa}/simd.h")
  target_compile_options(kimi_kernels_${isa} PRIVATE
    -O2 -ffp-contract=fast -fno-math-errno -fno-strict-aliasing -Wno-psabi ${arg_FLAGS})
  if(KIMI_SANITIZE)
    # These checks keep the unrolled loops' temporaries in memory, which makes the kernels take ten
    # times as long to compile. Every access to weights, activations and scratch is still checked.
    target_compile_options(kimi_kernels_${isa} PRIVATE
      -fno-sanitize=alignment,null,object-size,pointer-overflow -fno-sanitize-address-use-after-scope)
  endif()
  target_sources(kimi_backend_cpu PRIVATE $<TARGET_OBJECTS:kimi_kernels_${isa}>)
endfunction()

kimi_cpu_kernels(generic VECTOR_BYTES 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2_flags -mavx2 -mfma -mf16c)
  kimi_cpu_kernels(avx2 VECTOR_BYTES 32 FLAGS ${avx2_flags})
  # GCC 12 warns about the undefined operands inside its own AVX-512 intrinsics.
  kimi_cpu_kernels(avx512 VECTOR_BYTES 64 SOURCES avx512/bf16.cc
    FLAGS ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
          "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")
  set_source_files_properties(avx512/bf16.cc PROPERTIES COMPILE_OPTIONS -mavx512bf16)
endif()
