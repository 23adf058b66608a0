// Dense products and routed experts, in each encoding.
#include <string>

#include "engine/experts/host_experts.h"
#include "harness.h"

namespace kimi::bench {
namespace {

// The attention output projection, K2's largest matrix in every layer.
void Linear(benchmark::State& state, Encoding encoding) {
  constexpr Index kOutputs = 7168;
  constexpr Index kInputs = 8192;
  const Index rows = state.range(0);
  const auto backend = CreateBackend(rows);
  ColdWeights weights(encoding, kOutputs, kInputs);
  test::Random random;
  const std::vector<float> x = test::RandomFloats(random, rows * kInputs);
  std::vector<float> out(rows * kOutputs);
  while (state.KeepRunning()) backend->Linear({weights.Next(), x.data(), rows, out.data()});
  ReportRates(state, weights.bytes(), rows * kOutputs * kInputs);
}

// Eight experts that each take every row. A 512-token step gives each of K2's experts 11.
void Experts(benchmark::State& state, Encoding encoding) {
  const ModelSpec spec = K2Spec();
  const Index rows = state.range(0);
  const Index chosen = spec.moe.experts_per_token;
  const auto backend = CreateBackend(rows);
  ColdWeights wide(encoding, spec.moe.expert_width, spec.hidden_size);
  ColdWeights tall(encoding, spec.hidden_size, spec.moe.expert_width);
  std::vector<LayerWeights> layers(1);
  layers[0].experts.resize(chosen);
  const LoadedExperts store(layers);

  test::Random random;
  const std::vector<float> x = test::RandomFloats(random, rows * spec.hidden_size);
  std::vector<float> out(x.size());
  std::vector<float> shares = test::RandomFloats(random, rows * chosen);
  std::vector<std::int32_t> experts(shares.size());
  for (Index i = 0; i < rows * chosen; ++i) experts[i] = static_cast<std::int32_t>(i % chosen);

  while (state.KeepRunning()) {
    for (FfnWeights& expert : layers[0].experts) expert = {wide.Next(), wide.Next(), tall.Next()};
    backend->GroupedExperts(
        {spec.moe, &store, 0, {experts.data(), shares.data()}, x.data(), rows, out.data()});
  }
  ReportRates(state, chosen * (2 * wide.bytes() + tall.bytes()),
              rows * chosen * 3 * spec.moe.expert_width * spec.hidden_size);
}

void Register(const std::string& name, void (*function)(benchmark::State&, Encoding),
              const std::vector<std::int64_t>& rows) {
  for (const Encoding encoding : test::kEncodings) {
    if (!test::IsPublished(encoding)) continue;
    const std::string full_name = name + "/" + std::string(InfoOf(encoding).name);
    benchmark::RegisterBenchmark(full_name.c_str(), function, encoding)
        ->ArgName("rows")
        ->ArgsProduct({rows})
        ->Unit(benchmark::kMillisecond)
        ->UseRealTime();
  }
}

}  // namespace

void RegisterProducts() {
  Register("Linear", Linear, {1, 16, 512});
  Register("Experts", Experts, {1, 2, 3, 4, 8, 11, 16, 64});
}

}  // namespace kimi::bench
