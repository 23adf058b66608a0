target_sources(kimi_cuda PRIVATE peer_memory.cc peer_sums.cc kernels/peer_sum.cu)
