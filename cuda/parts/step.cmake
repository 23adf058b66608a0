target_sources(kimi_cuda PRIVATE fusion.cc token_products.cc kernels/token_plan.cc kernels/token_product.cu)
