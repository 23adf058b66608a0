#include "harness.h"

#include <fmt/core.h>

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "cpu_flags.h"
#include "support/cache_values.h"

namespace kimi::bench {
namespace {

constexpr Index kColdBytes = Index{512} << 20;

CpuOptions& Chosen() {
  static CpuOptions options = DefaultCpuOptions();
  return options;
}

}  // namespace

ModelSpec K2Spec() {
  return {.hidden_size = 7168,
          .dense_width = 18432,
          .mla = {64, 1536, 512, 128, 64, 128},
          .moe = {.experts = 384, .experts_per_token = 8, .expert_width = 2048}};
}

const CpuOptions& Options() { return Chosen(); }

std::unique_ptr<Backend> CreateBackend(Index rows, const ModelSpec& spec) {
  auto backend = CreateCpuBackend(Options()).value();
  backend->Reserve(spec, rows).Check();
  return backend;
}

ColdWeights::ColdWeights(Encoding encoding, Index rows, Index cols)
    : original_(random_, encoding, rows, cols, 0),
      copies_(CeilDiv(kColdBytes, bytes())),
      memory_(AllocateHost(copies_ * bytes(), "weights").value()) {
  auto* out = memory_.as<std::uint8_t>();
  for (Index copy = 0; copy < copies_; ++copy) {
    for (const auto part : original_.view().Storage()) out = std::ranges::copy(part, out).out;
  }
}

Matrix ColdWeights::Next() {
  Matrix copy = original_.view();
  const std::uint8_t* at = memory_.as<std::uint8_t>() + next_++ % copies_ * bytes();
  const std::array starts = {&copy.data, &copy.scales.data, &copy.curves.a, &copy.curves.b};
  for (std::size_t i = 0; const auto part : original_.view().Storage()) {
    if (!part.empty()) *starts[i] = at;
    at += part.size();
    ++i;
  }
  return copy;
}

ColdCache::ColdCache(const CacheLayer& shape, Index tokens)
    : shape_(shape),
      bytes_(tokens * shape.row_bytes()),
      copies_(CeilDiv(kColdBytes, bytes_)),
      memory_(AllocateHost(copies_ * bytes_, "a cache").value()) {
  test::Random random;
  const std::vector<std::uint8_t> rows =
      test::EncodeCache(shape, test::RandomCacheValues(random, shape, tokens));
  auto* out = memory_.as<std::uint8_t>();
  for (Index copy = 0; copy < copies_; ++copy) out = std::ranges::copy(rows, out).out;
}

CacheLayer ColdCache::Next() {
  shape_.data = memory_.as<std::uint8_t>() + next_++ % copies_ * bytes_;
  return shape_;
}

void ReportRates(benchmark::State& state, Index bytes, Index multiply_adds) {
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["GB"] = {static_cast<double>(bytes) / 1e9, kRate};
  state.counters["GMAC"] = {static_cast<double>(multiply_adds) / 1e9, kRate};
}

}  // namespace kimi::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    if (kimi::bench::ParseCpuFlag(argv[i], kimi::bench::Chosen())) continue;
    fmt::print(stderr, "cannot use {}; beside --benchmark_*, the flags are {}\n", argv[i],
               kimi::bench::kCpuFlags);
    return 2;
  }
  kimi::bench::RegisterLimits();
  kimi::bench::RegisterProducts();
  kimi::bench::RegisterAttention();
  kimi::bench::RegisterK3();
  benchmark::RunSpecifiedBenchmarks();
}
