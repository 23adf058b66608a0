# target_sources(kimi_cuda PRIVATE ...), or for sm_90a, target_sources(kimi_cuda_hopper PRIVATE ...)
