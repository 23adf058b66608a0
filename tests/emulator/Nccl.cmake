# NCCL is not part of every toolkit. KIMI_EMULATE_NCCL says whether its stand-in is built.
find_path(KIMI_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_library(CUDA_nccl_LIBRARY NAMES nccl libnccl.so.2 HINTS ${CUDAToolkit_LIBRARY_DIR})
set(KIMI_EMULATE_NCCL OFF)
if(KIMI_NCCL_INCLUDE_DIR AND CUDA_nccl_LIBRARY)
  set(KIMI_EMULATE_NCCL ON)
endif()
