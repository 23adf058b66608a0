target_sources(kimi_cuda_hopper PRIVATE kernels/hopper/mla_prefill.cu)
