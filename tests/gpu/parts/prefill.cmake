# target_sources(kimi-gpu-check PRIVATE ...)
