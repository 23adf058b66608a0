// Some sequences for one KDA layer, to run on any backend in steps of any length.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "support/on_backend.h"
#include "support/random_matrix.h"

namespace kimi::test {

enum class KdaInputs : std::uint8_t {
  kRandom,

  // These break the usual chunked forms.
  kParallelKeys,  // With strengths near 1 and almost no decay: series for the inverse fail.
  kStrongDecay,   // A log-decay of -5 throughout: exp(-G) overflows after 17 tokens.
  kSuddenDecay,  // One of -64 in single steps: it overflows after two, and G loses its small terms.
};
inline constexpr std::array kHardKdaInputs = {KdaInputs::kParallelKeys, KdaInputs::kStrongDecay,
                                              KdaInputs::kSuddenDecay};

struct KdaResult {
  std::vector<float> out;     // Sequence by sequence.
  std::vector<float> states;  // Likewise, at their ends.
};

class KdaCase {
 public:
  // Hard inputs choose the form of the decay for themselves.
  KdaCase(const KdaSpec& spec, const std::vector<Index>& lengths,
          KdaInputs inputs = KdaInputs::kRandom, Encoding encoding = Encoding::kF32);

  // The least model with this layer.
  ModelSpec model() const;
  Index rows() const { return starts_.back(); }

  // Each sequence that has not ended brings up to `step` rows at a time. Every slot holds NaN
  // before it is written. Throws if a step changes any other part of one.
  KdaResult On(Backend& backend, Index step) const;

  // The arguments for these rows of all sequences together, but for the sequences themselves.
  KdaArgs Arguments(OnBackend& device, const std::vector<Index>& rows) const;

 private:
  void Harden(KdaInputs inputs);

  KdaSpec spec_;
  Random random_;
  std::vector<Index> starts_;  // Of each sequence's rows, and then their end.
  std::vector<RandomMatrix> convolutions_;
  RandomMatrix norm_;
  std::vector<float> bias_;
  std::vector<float> rates_;
  bool rates_are_logs_;
  std::array<std::vector<float>, 3> inputs_;
  std::vector<float> decays_;
  std::vector<float> strengths_;
  std::vector<float> gates_;
};

}  // namespace kimi::test
