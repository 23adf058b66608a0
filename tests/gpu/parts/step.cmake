target_sources(kimi-gpu-check PRIVATE layer_checks.cc token_bench.cc token_checks.cc)
