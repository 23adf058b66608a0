target_sources(kimi_cuda_hopper PRIVATE kernels/hopper/grouped_product.cu)
