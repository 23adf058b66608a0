target_sources(kimi-gpu-check PRIVATE hopper_expert_checks.cc)
