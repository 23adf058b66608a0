kimi_library(engine
  SOURCES batch.cc engine.cc gpu_search.cc page_pool.cc paged_cache.cc plan.cc prefix_tree.cc
          saved_session.cc scheduler.cc sequence.cc snapshots.cc weight_loading.cc
  LIBRARIES kimi_backend_cpu kimi_backend_reference kimi_checkpoint kimi_cuda_loader kimi_model)
