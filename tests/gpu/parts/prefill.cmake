target_sources(kimi-gpu-check PRIVATE hopper_prefill_checks.cc)
