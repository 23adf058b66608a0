#pragma once

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "base/numeric.h"

namespace kimi::gpu_check {

// Calls body(0) to body(count - 1) on all cores. It starts threads, so each call should be coarse.
template <typename Body>
void ParallelFor(Index count, const Body& body) {
  std::atomic<Index> next = 0;
  const auto work = [&] {
    for (Index i = next++; i < count; i = next++) body(i);
  };
  const Index threads = std::min<Index>(count, std::thread::hardware_concurrency());
  std::vector<std::jthread> helpers;
  for (Index i = 1; i < threads; ++i) helpers.emplace_back(work);
  work();
}

}  // namespace kimi::gpu_check
