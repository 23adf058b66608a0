// What the kernel benchmarks share. Each runs one backend operation at a model's true shapes.
#pragma once

#include <benchmark/benchmark.h>

#include <memory>
#include <vector>

#include "backend/cpu/cpu_backend.h"
#include "support/random_matrix.h"

namespace kimi::bench {

ModelSpec K2Spec();

// The instruction set, precision and threads of the command line.
const CpuOptions& Options();

// A CPU backend with those options.
std::unique_ptr<Backend> CreateBackend(Index rows, const ModelSpec& spec = K2Spec());

// Copies of a random matrix that together are far larger than any cache, as a model's weights are.
class ColdWeights {
 public:
  ColdWeights(Encoding encoding, Index rows, Index cols);

  // Another copy each time, in turn.
  Matrix Next();
  Index bytes() const { return original_.view().StoredBytes(); }

 private:
  test::Random random_;
  test::RandomMatrix original_;
  Index copies_;
  Index next_ = 0;
  Buffer memory_;
};

// Likewise one layer of a cache, of `tokens` rows.
class ColdCache {
 public:
  ColdCache(const CacheLayer& shape, Index tokens);

  CacheLayer Next();
  Index bytes() const { return bytes_; }

 private:
  CacheLayer shape_;
  Index bytes_;
  Index copies_;
  Index next_ = 0;
  Buffer memory_;
};

// Reports the weights or cache read, in GB/s, and the multiply-adds, in GMAC/s.
void ReportRates(benchmark::State& state, Index bytes, Index multiply_adds);

void RegisterLimits();
void RegisterProducts();
void RegisterAttention();
void RegisterK3();

}  // namespace kimi::bench
