#include "gpu/product_cases.h"

#include <algorithm>
#include <array>

#include "backend/cuda_thresholds.h"
#include "gpu/oracle.h"

namespace kimi::gpu_check {

bool RegisterFormats(const std::string& name, const std::vector<Format>& formats, Runs runs,
                     void (*body)(Precision, const Format&)) {
  for (const Format& format : formats) {
    RegisterPrecisions(name + "/" + format.Name(), runs,
                       [=](Precision precision) { body(precision, format); });
  }
  return true;
}

std::vector<Index> DenseRowCounts(Precision precision) {
  using cuda::kFewRows;
  using cuda::kFusedRows;
  if (precision == Precision::kExact && CurrentSizes() != Sizes::kFull) return {1, kFewRows + 1};
  if (CurrentSizes() == Sizes::kSmall) return {1, kFusedRows + 1, kFewRows + 1, kExpandRows};
  return {1, kFusedRows, kFusedRows + 1, kFewRows, kFewRows + 1, kExpandRows - 1, kExpandRows};
}

void CheckLinear(Rig& rig, Random& random, const Matrix& stored, const Matrix& placed, Index rows,
                 bool accumulate, Norm norm) {
  const Trace trace(rows, " rows by [", stored.rows, ", ", stored.cols, "], ", norm,
                    accumulate ? ", accumulating" : "");
  const Index count = rows * stored.rows;
  Input input(rig, random, rows, stored.cols, norm);
  std::vector<float> initial = RandomResidual(random, accumulate ? count : 0);
  float* out = accumulate ? rig.Upload(initial) : rig.Output<float>(count);
  rig->Linear({placed, input.Queue(), rows, out, accumulate});
  const std::vector<float> x = input.Verify();
  ExpectClose(
      "out", rig.Download(out, count),
      Predict(rig.precision(), LinearArgs{stored, x.data(), rows, initial.data(), accumulate}));
}

void CheckFfn(Rig& rig, Random& random, const FfnWeights& stored, const FfnWeights& placed,
              Index rows, Norm norm) {
  const Index hidden = stored.down.rows;
  const Trace trace(rows, " rows, hidden ", hidden, ", width ", stored.down.cols, ", ", norm);
  Input input(rig, random, rows, hidden, norm);
  const bool residual = norm == Norm::kApart;
  std::vector<float> initial =
      residual ? input.source_values() : RandomResidual(random, rows * hidden);
  float* out = residual ? input.source() : rig.Upload(initial);
  rig->Ffn({placed, input.Queue(), rows, out});
  const std::vector<float> x = input.Verify();
  ExpectClose("out", rig.Download(out, rows * hidden),
              Predict(rig.precision(), FfnArgs{stored, x.data(), rows, initial.data()}));
}

std::vector<std::int32_t> RandomChoices(Random& random, const MoeSpec& spec, Index rows,
                                        Spread spread) {
  const auto below = [&](Index limit) { return static_cast<Index>(random() % limit); };
  const auto draw = [&] {
    if (spread == Spread::kSame) return spec.experts - 1 - below(spec.experts_per_token);
    if (spread != Spread::kSkewed) return below(spec.experts);
    return below(1 + below(1 + below(spec.experts)));
  };
  std::vector<std::int32_t> choices;
  for (Index row = 0; row < rows; ++row) {
    const Index first = std::ssize(choices);
    while (std::ssize(choices) < first + spec.experts_per_token) {
      const auto expert = static_cast<std::int32_t>(draw());
      if (std::count(choices.begin() + first, choices.end(), expert) == 0) {
        choices.push_back(expert);
      }
    }
  }
  for (Index i = 0; spread == Spread::kPartial && i < std::ssize(choices); ++i) {
    if (i == 0 || (i > 1 && below(2) == 0)) choices[i] = kNoExpert;
  }
  return choices;
}

ExpertLayer::ExpertLayer(Rig& rig, Random& random, const ModelSpec& spec,
                         const std::vector<FfnFormats>& formats, Index distinct,
                         const Placer& place)
    : rig_(rig), spec_(spec.moe), hidden_(spec.hidden_size), layer_(std::ssize(spec.layers) - 1) {
  stored_.layers.resize(spec.layers.size());
  placed_.layers.resize(spec.layers.size());
  std::vector<FfnWeights>& on_host = stored_.layers.back();
  std::vector<FfnWeights>& on_gpu = placed_.layers.back();
  for (Index expert = 0; expert < spec_.experts; ++expert) {
    if (expert < distinct) {
      matrices_.emplace_back(random, formats[expert % formats.size()], hidden_, spec_.expert_width);
      on_host.push_back(matrices_.back().view());
      on_gpu.push_back(place ? place(on_host.back()) : rig.Place(on_host.back()));
    } else {
      on_host.push_back(on_host[expert % distinct]);
      on_gpu.push_back(on_gpu[expert % distinct]);
    }
  }
  rig->BindExperts(placed_, layer_).Check();
}

void ExpertLayer::Check(Random& random, Index rows, Spread spread) {
  constexpr std::array kSpreads = {"random", "skewed", "the same", "partial"};
  const Trace trace(rows, " rows, ", spec_.experts_per_token, " of ", spec_.experts, " (",
                    kSpreads[static_cast<int>(spread)], "), hidden ", hidden_, ", width ",
                    spec_.expert_width);
  std::vector<std::int32_t> choices = RandomChoices(random, spec_, rows, spread);
  std::vector<float> shares = RandomFloats(random, std::ssize(choices));
  std::vector<float> initial = RandomResidual(random, rows * hidden_);
  Input input(rig_, random, rows, hidden_);
  float* out = rig_.Upload(initial);
  rig_->GroupedExperts(Args({rig_.Upload(choices), rig_.Upload(shares)}, input.Queue(), rows, out));

  const std::vector<float> x = input.Verify();
  GroupedExpertsArgs on_host =
      Args({choices.data(), shares.data()}, x.data(), rows, initial.data());
  on_host.store = &stored_;
  ExpectClose("out", rig_.Download(out, rows * hidden_), Predict(rig_.precision(), on_host));
}

}  // namespace kimi::gpu_check
