#include "support/kda_case.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>

namespace kimi::test {
namespace {

constexpr Index kMargin = 8;  // Floats of other layers, on either side of this one's state.

std::vector<float> Draw(Random& random, Index count, float centre, float spread) {
  std::vector<float> values = RandomFloats(random, count);
  for (float& value : values) value = centre + spread * value;
  return values;
}

bool SameBits(const std::vector<float>& a, const std::vector<float>& b) {
  return std::memcmp(a.data(), b.data(), BytesOf<float>(std::ssize(a))) == 0;
}

}  // namespace

KdaCase::KdaCase(const KdaSpec& spec, const std::vector<Index>& lengths, KdaInputs inputs,
                 Encoding encoding)
    : spec_(spec),
      starts_{0},
      norm_(random_, encoding, 1, spec.head_dim),
      bias_(Draw(random_, spec.width(), -3, 3)),
      rates_are_logs_(encoding == Encoding::kF32) {
  for (const Index length : lengths) starts_.push_back(starts_.back() + length);
  rates_ = Draw(random_, spec.heads, rates_are_logs_ ? 0 : -1, 0.5F);
  for (std::vector<float>& input : inputs_) {
    convolutions_.emplace_back(random_, encoding, spec.heads, spec.head_dim * spec.taps);
    input = Draw(random_, rows() * spec.width(), 0, 20);
  }
  decays_ = Draw(random_, rows() * spec.width(), 0, 3);
  strengths_ = Draw(random_, rows() * spec.heads, 0, 3);
  gates_ = Draw(random_, rows() * spec.width(), 0, 3);
  if (inputs != KdaInputs::kRandom) Harden(inputs);
}

void KdaCase::Harden(KdaInputs inputs) {
  const Index width = spec_.width();
  std::ranges::fill(bias_, 0);
  std::ranges::fill(rates_, rates_are_logs_ ? 0 : -1);
  spec_.least_log_decay = inputs == KdaInputs::kStrongDecay ? -5 : 0;
  if (inputs == KdaInputs::kStrongDecay) {
    std::ranges::fill(decays_, 40);
  } else if (inputs == KdaInputs::kParallelKeys) {
    std::vector<float>& keys = inputs_[1];
    for (Index i = width; i < std::ssize(keys); ++i) keys[i] = keys[i % width] + keys[i] / 100;
    strengths_ = Draw(random_, std::ssize(strengths_), 6, 1);
    decays_ = Draw(random_, std::ssize(decays_), -12, 1);
  } else {
    // Now and then in all channels of a token, and more often in some.
    for (Index i = 0; i < std::ssize(decays_); ++i) {
      decays_[i] = i / width % 37 == 21 || random_() % 12 == 0 ? 64 : decays_[i] - 6;
    }
  }
}

ModelSpec KdaCase::model() const {
  return {.vocab_size = 8, .hidden_size = 8, .layers = {{.mixer = Mixer::kKda}}, .kda = spec_};
}

KdaArgs KdaCase::Arguments(OnBackend& device, const std::vector<Index>& rows) const {
  const auto upload = [&](const std::vector<float>& all) {
    const Index width = std::ssize(all) / this->rows();
    std::vector<float> some;
    for (const Index row : rows) {
      some.insert(some.end(), all.begin() + row * width, all.begin() + (row + 1) * width);
    }
    return device.Upload(some);
  };
  const auto place = [&](const std::vector<float>& values, Index count) {
    return device.Place(
        MakeMatrix(Encoding::kF32, count, std::ssize(values) / count, values.data()));
  };
  return {.spec = spec_,
          .vectors = {.convolutions = {device.Place(convolutions_[0].view()),
                                       device.Place(convolutions_[1].view()),
                                       device.Place(convolutions_[2].view())},
                      .decay_bias = place(bias_, spec_.heads),
                      .rates = place(rates_, 1),
                      .rates_are_logs = rates_are_logs_,
                      .norm = device.Place(norm_.view())},
          .epsilon = 1e-5F,
          .rows = std::ssize(rows),
          .inputs = {upload(inputs_[0]), upload(inputs_[1]), upload(inputs_[2])},
          .decays = upload(decays_),
          .strengths = upload(strengths_),
          .gates = upload(gates_),
          .out = device.Upload(std::vector<float>(rows.size() * spec_.width(), NAN))};
}

KdaResult KdaCase::On(Backend& backend, Index step) const {
  const Index width = spec_.width();
  const Index state_size = spec_.heads * KdaHeadState(spec_);
  const std::vector<float> stale(state_size + 2 * kMargin, NAN);
  std::vector<std::vector<float>> slots(starts_.size() - 1);
  KdaResult result{std::vector<float>(rows() * width)};

  for (Index done = 0;; done += step) {
    OnBackend device(backend);
    std::vector<Index> taken;
    std::vector<SequenceRows> sequences;
    std::vector<std::vector<float>*> owners;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const Index count = std::min(step, starts_[i + 1] - starts_[i] - done);
      if (count <= 0) continue;
      sequences.push_back({done > 0 ? device.Upload(slots[i]) : nullptr, device.Upload(stale),
                           static_cast<std::int32_t>(taken.size()),
                           static_cast<std::int32_t>(count)});
      owners.push_back(&slots[i]);
      for (Index row = 0; row < count; ++row) taken.push_back(starts_[i] + done + row);
    }
    if (taken.empty()) break;

    KdaArgs args = Arguments(device, taken);
    args.sequences = device.Upload(sequences);
    args.sequence_count = std::ssize(sequences);
    args.state_offset = kMargin;
    backend.Kda(args);

    const std::vector<float> out = device.Download(args.out, args.rows * width);
    for (Index i = 0; i < args.rows; ++i) {
      std::copy_n(&out[i * width], width, &result.out[taken[i] * width]);
    }
    for (std::size_t i = 0; i < sequences.size(); ++i) {
      std::vector<float>& slot = *owners[i];
      if (done > 0 &&
          !SameBits(device.Download(sequences[i].state_before, std::ssize(stale)), slot)) {
        throw std::runtime_error("a step changed the state before it");
      }
      slot = device.Download(sequences[i].state_after, std::ssize(stale));
      if (!std::isnan(slot[kMargin - 1]) || !std::isnan(slot[kMargin + state_size])) {
        throw std::runtime_error("a step changed another layer's state");
      }
    }
  }
  for (const std::vector<float>& slot : slots) {
    result.states.insert(result.states.end(), slot.begin() + kMargin, slot.end() - kMargin);
  }
  return result;
}

}  // namespace kimi::test
