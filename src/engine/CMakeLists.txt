kimi_library(engine
  SOURCES engine.cc gpu_search.cc last_logits.cc paged_cache.cc plan.cc sequence.cc
          state_pool.cc weight_loading.cc
  LIBRARIES kimi_backend_cpu kimi_backend_reference kimi_checkpoint kimi_cuda_loader kimi_model)
