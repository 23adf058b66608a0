kimi_library(engine
  SOURCES
    batch.cc engine.cc page_pool.cc paged_cache.cc prefix_tree.cc saved_session.cc scheduler.cc
    sequence.cc snapshots.cc weight_loading.cc weight_reading.cc
    experts/disk_experts.cc experts/file_image.cc experts/host_runner.cc experts/hot_experts.cc
    experts/hybrid_runner.cc experts/image_reader.cc experts/routed_experts.cc experts/shelves.cc
    experts/weight_files.cc
    planning/accounting.cc planning/advice.cc planning/fitting.cc planning/machine.cc
    planning/model_sizes.cc planning/planner.cc planning/settings.cc
  LIBRARIES kimi_backend_cpu kimi_backend_reference kimi_checkpoint kimi_cuda_loader kimi_model)
