// One layer's attention, with its BF16 kv_b matrix, over a BF16 or FP8 cache.
#include <algorithm>
#include <numeric>

#include "harness.h"

namespace kimi::bench {
namespace {

void Attention(benchmark::State& state, CacheType type) {
  const MlaSpec spec = K2Spec().mla;
  const Index rows = state.range(0);
  const Index depth = state.range(1);
  const Index width = spec.latent_dim + spec.rope_dim;
  const Index head_rows = spec.nope_dim + spec.value_dim;
  const auto backend = CreateBackend(rows);

  std::vector<std::int32_t> pages(CeilDiv(depth + rows, kPageTokens));
  std::vector<std::int32_t> positions(rows);
  const std::vector<std::int32_t> table_starts(rows);
  std::iota(pages.begin(), pages.end(), 0);
  std::iota(positions.begin(), positions.end(), depth);

  test::Random random;
  ColdCache caches({nullptr, type, width, spec.rope_dim}, std::ssize(pages) * kPageTokens);
  ColdWeights weights(Encoding::kBf16, spec.heads * head_rows, spec.latent_dim);
  const std::vector<float> queries =
      test::RandomFloats(random, rows * spec.heads * (spec.nope_dim + spec.rope_dim));
  std::vector<float> out(rows * spec.heads * spec.value_dim);

  while (state.KeepRunning()) {
    const Matrix both = weights.Next();
    backend->MlaAttend({
        .spec = spec,
        .batch = {rows, positions.data(), table_starts.data(), pages.data()},
        .scale = 0.14F,
        .key_up = {both, 0, head_rows, spec.nope_dim},
        .value_up = {both, spec.nope_dim, head_rows, spec.value_dim},
        .queries = queries.data(),
        .cache = caches.Next(),
        .out = out.data(),
    });
  }
  // The arithmetic of the cheaper form.
  const Index pairs = rows * depth + rows * (rows + 1) / 2;
  const Index matrices = head_rows * spec.latent_dim;
  const Index absorbed = pairs * (width + spec.latent_dim) + rows * matrices;
  const Index expanded = pairs * (head_rows + spec.rope_dim) + (depth + rows) * matrices;
  ReportRates(state, weights.bytes() + caches.bytes(), spec.heads * std::min(absorbed, expanded));
}

}  // namespace

void RegisterAttention() {
  for (const auto& [name, type] :
       {std::pair("Attention", CacheType::kBf16), {"AttentionFp8", CacheType::kFp8}}) {
    benchmark::RegisterBenchmark(name, Attention, type)
        ->ArgNames({"rows", "depth"})
        ->Args({1, 0})
        ->Args({1, 512})
        ->Args({1, 8192})
        ->Args({512, 0})
        ->Args({8, 8192})
        ->Args({512, 7680})
        ->Unit(benchmark::kMillisecond)
        ->UseRealTime();
  }
}

}  // namespace kimi::bench
