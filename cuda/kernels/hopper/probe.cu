#include "cuda/kernels/hopper/tma.cuh"
#include "cuda/kernels/hopper/wgmma.cuh"
