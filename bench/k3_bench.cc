// One layer's KDA between its projections, and one layer's choice of positions in K3.1.
#include <algorithm>
#include <numeric>

#include "harness.h"

namespace kimi::bench {
namespace {

void Kda(benchmark::State& state) {
  const KdaSpec spec{96, 128, 4, -5};
  const Index rows = state.range(0);
  const Index state_size = spec.heads * KdaHeadState(spec);
  const auto backend = CreateBackend(rows, {.kda = spec});

  test::Random random;
  ColdWeights states(Encoding::kF32, 1, state_size);
  const test::RandomMatrix taps(random, Encoding::kF32, spec.heads, spec.head_dim * spec.taps);
  const test::RandomMatrix bias(random, Encoding::kF32, spec.heads, spec.head_dim);
  const test::RandomMatrix rates(random, Encoding::kF32, 1, spec.heads);
  const test::RandomMatrix norm(random, Encoding::kF32, 1, spec.head_dim);
  const Index values = rows * spec.width();
  const Buffer memory = backend->Allocate(BytesOf<float>(7 * values), "activations").value();
  std::ranges::copy(test::RandomFloats(random, 6 * values), memory.as<float>());
  const auto array = [&](Index i) { return memory.as<float>() + i * values; };
  const auto slot = [&] {
    return reinterpret_cast<float*>(const_cast<std::uint8_t*>(states.Next().data));
  };

  while (state.KeepRunning()) {
    const SequenceRows sequence{slot(), slot(), 0, static_cast<std::int32_t>(rows)};
    backend->Kda({
        .spec = spec,
        .vectors =
            {{taps.view(), taps.view(), taps.view()}, bias.view(), rates.view(), true, norm.view()},
        .epsilon = 1e-5F,
        .sequences = &sequence,
        .sequence_count = 1,
        .rows = rows,
        .inputs = {array(0), array(1), array(2)},
        .decays = array(3),
        .strengths = array(4),
        .gates = array(5),
        .out = array(6),
    });
  }
  ReportRates(state, 2 * states.bytes(), 3 * values * spec.head_dim);
}

void Indexer(benchmark::State& state, CacheType type) {
  const IndexerSpec spec{32, 128, 2048};
  const Index rows = state.range(0);
  const Index length = state.range(1);
  const auto backend = CreateBackend(rows, {.max_context = length, .indexer = spec});

  std::vector<std::int32_t> pages(CeilDiv(length, kPageTokens));
  std::vector<std::int32_t> positions(rows);
  const std::vector<std::int32_t> table_starts(rows);
  std::iota(pages.begin(), pages.end(), 0);
  std::iota(positions.begin(), positions.end(), length - rows);

  test::Random random;
  ColdCache caches({nullptr, type, spec.head_dim}, std::ssize(pages) * kPageTokens);
  const std::vector<float> queries = test::RandomFloats(random, rows * spec.heads * spec.head_dim);
  const std::vector<float> head_weights = test::RandomFloats(random, rows * spec.heads);
  std::vector<std::int32_t> chosen(rows * (2 + spec.top_k));
  std::vector<float> spoilt(rows);

  while (state.KeepRunning()) {
    backend->SelectPositions({
        .spec = spec,
        .batch = {rows, positions.data(), table_starts.data(), pages.data()},
        .queries = queries.data(),
        .head_weights = head_weights.data(),
        .cache = caches.Next(),
        .selection = {chosen.data(), &chosen[rows], &chosen[2 * rows]},
        .spoilt = spoilt.data(),
        .spoilt_stride = 1,
    });
  }
  ReportRates(state, caches.bytes(), rows * length * spec.heads * spec.head_dim);
}

}  // namespace

void RegisterK3() {
  benchmark::RegisterBenchmark("Kda", Kda)
      ->ArgName("rows")
      ->Arg(1)
      ->Arg(8)
      ->Arg(512)
      ->Unit(benchmark::kMillisecond)
      ->UseRealTime();
  for (const auto& [name, type] :
       {std::pair("Indexer", CacheType::kBf16), {"IndexerFp8", CacheType::kFp8}}) {
    benchmark::RegisterBenchmark(name, Indexer, type)
        ->ArgNames({"rows", "length"})
        ->Args({1, 131072})
        ->Args({128, 32768})
        ->Unit(benchmark::kMillisecond)
        ->UseRealTime();
  }
}

}  // namespace kimi::bench
