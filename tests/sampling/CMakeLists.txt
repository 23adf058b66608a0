kimi_test(sampling SOURCES scores_test.cc token_sampler_test.cc LIBRARIES kimi_sampling)
