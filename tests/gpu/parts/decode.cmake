target_sources(kimi-gpu-check PRIVATE attention_fusion_checks.cc attention_wide_checks.cc)
