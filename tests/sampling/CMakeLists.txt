kimi_test(sampling SOURCES scores_test.cc token_sampler_test.cc verification_test.cc
  LIBRARIES kimi_sampling)
kimi_test(sampling_allocation SOURCES allocation_test.cc LIBRARIES kimi_sampling)
