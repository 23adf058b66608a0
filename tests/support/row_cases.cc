#include "support/row_cases.h"

#include <cmath>

#include "support/on_backend.h"
#include "support/random_matrix.h"

namespace kimi::test {
namespace {

// One expert, whose three matrices are the identity.
class Identities final : public ExpertStore {
 public:
  Identities(OnBackend& device, Index width, bool mixed_encodings)
      : bf16_(width * width), f32_(width * width) {
    for (Index i = 0; i < width * width; i += width + 1) bf16_[i] = FloatToBf16(f32_[i] = 1);
    const Matrix usual = device.Place(MakeMatrix(Encoding::kBf16, width, width, bf16_.data()));
    const Matrix other = device.Place(MakeMatrix(Encoding::kF32, width, width, f32_.data()));
    weights_ = {usual, mixed_encodings ? other : usual, usual};
  }

  const FfnWeights& Expert(Index /*layer*/, Index /*expert*/) const override { return weights_; }

 private:
  std::vector<std::uint16_t> bf16_;
  std::vector<float> f32_;
  FfnWeights weights_;
};

}  // namespace

std::vector<float> MixRandomStreams(Backend& backend, Index width, Index streams, Index rows,
                                    bool folded, float sharpness) {
  Random random;
  const RandomMatrix norm(random, Encoding::kBf16, 1, width);
  std::vector<float> projection = RandomFloats(random, width);
  const float size = folded ? 1 / std::sqrt(static_cast<float>(width)) : 1;
  for (float& value : projection) value *= sharpness * size;
  const Index stride = RoundUp(rows * width, 64);
  std::vector<float> values = RandomFloats(random, streams * stride);
  for (Index i = 0; i < std::ssize(values); ++i) {
    values[i] = std::ldexp(values[i], static_cast<int>(i / stride % 4 * 2 - 5));
  }

  OnBackend device(backend);
  const DepthScorer scorer{folded ? Matrix() : device.Place(norm.view()),
                           device.Place(MakeMatrix(Encoding::kF32, 1, width, projection.data()))};
  float* out = device.Upload(std::vector<float>(rows * width, NAN));
  backend.MixStreams({scorer, 1e-3F, device.Upload(values), streams, stride, rows, out});
  return device.Download(out, rows * width);
}

std::vector<float> GateRandomRows(Backend& backend, Index width, Index rows) {
  Random random;
  OnBackend device(backend);
  float* x = device.Upload(RandomFloats(random, rows * width));
  backend.Gate({device.Upload(ActivationInputs(rows * width)), width, rows, x});
  return device.Download(x, rows * width);
}

ModelSpec ActivationModel(Index width) {
  return {.vocab_size = 8,
          .hidden_size = width,
          .dense_width = width,
          .moe = {.experts = 1, .experts_per_token = 1, .expert_width = width},
          .layers = {{.moe = true}}};
}

std::vector<float> ActivateDense(Backend& backend, const Activation& activation, Index width,
                                 const std::vector<float>& inputs, bool mixed_encodings) {
  OnBackend device(backend);
  const Identities identities(device, width, mixed_encodings);
  float* out = device.Upload(std::vector<float>(inputs.size()));
  backend.Ffn({identities.Expert(0, 0), device.Upload(inputs), std::ssize(inputs) / width, out,
               activation});
  return device.Download(out, std::ssize(inputs));
}

std::vector<float> ActivateRouted(Backend& backend, const Activation& activation, Index width,
                                  const std::vector<float>& inputs, bool mixed_encodings) {
  const Index rows = std::ssize(inputs) / width;
  OnBackend device(backend);
  const Identities identities(device, width, mixed_encodings);
  backend.BindExperts(identities, 0).Check();
  const Routing routing{device.Upload(std::vector<std::int32_t>(rows)),
                        device.Upload(std::vector<float>(rows, 1))};
  float* out = device.Upload(std::vector<float>(inputs.size(), NAN));
  backend.GroupedExperts({ActivationModel(width).moe, &identities, 0, routing,
                          device.Upload(inputs), rows, out, activation, /*accumulate=*/false});
  return device.Download(out, std::ssize(inputs));
}

std::vector<float> ActivationInputs(Index count) {
  Random random(2);
  std::vector<float> values = RandomFloats(random, count);
  for (float& value : values) {
    value =
        Bf16ToFloat(FloatToBf16(std::copysign(std::pow(10.0F, 6 * std::abs(value) - 4), value)));
  }
  return values;
}

}  // namespace kimi::test
