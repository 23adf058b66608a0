#include "model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace kimi {
namespace {

// YaRN leaves fast pairs alone, slows slow ones by `factor`, and blends those between. This is how
// far `pair` is through that blend.
double SlowedShare(const MlaSpec& spec, const YarnSpec& yarn, double pair) {
  const auto dims = static_cast<double>(spec.rope_dim);
  const auto pair_that_turns = [&](double times) {
    const double wavelength = static_cast<double>(yarn.original_context) / times;
    return dims * std::log(wavelength / (2 * std::numbers::pi)) / (2 * std::log(spec.rope.theta));
  };
  const double low = std::max(std::floor(pair_that_turns(yarn.beta_fast)), 0.0);
  const double high = std::min(std::ceil(pair_that_turns(yarn.beta_slow)), dims - 1);
  return std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

double Gain(const YarnSpec& yarn, double strength) {
  return yarn.factor <= 1 ? 1 : 1 + 0.1 * strength * std::log(yarn.factor);
}

}  // namespace

RopeConstants ComputeRope(const MlaSpec& spec, float extra_gain) {
  const auto& yarn = spec.rope.yarn;
  RopeConstants rope;
  for (Index i = 0; i < spec.rope_dim / 2; ++i) {
    const auto pair = static_cast<double>(i);
    double frequency = std::pow(spec.rope.theta, -2 * pair / static_cast<double>(spec.rope_dim));
    if (yarn) frequency *= std::lerp(1.0, 1 / yarn->factor, SlowedShare(spec, *yarn, pair));
    rope.frequencies.push_back(spec.rope.rotates ? static_cast<float>(frequency) : 0);
  }
  const double gain = yarn ? Gain(*yarn, yarn->mscale_all_dim) : 1;
  rope.magnitude = static_cast<float>(yarn ? Gain(*yarn, yarn->mscale) / gain : 1) * extra_gain;
  rope.softmax_scale = static_cast<float>(gain * gain / std::sqrt(spec.nope_dim + spec.rope_dim));
  return rope;
}

}  // namespace kimi
