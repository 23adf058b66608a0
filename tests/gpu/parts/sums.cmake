target_sources(kimi-gpu-check PRIVATE rank_stress_checks.cc rank_sum_checks.cc)
