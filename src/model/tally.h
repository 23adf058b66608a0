// For calibration: the sums of squares of every input that a model's matrices multiply.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "model/share.h"

namespace kimi {

// A layer's inputs, in the order in which they arise. Several matrices may share one.
enum class Input : std::uint8_t {
  kAttention,
  kQueryLatent,
  kQueries,       // [heads, nope + rope]
  kMixedLatents,  // [heads, latent]: the cache, weighted by attention.
  kDecayLatent,
  kGateLatent,
  kHeads,  // What the output projection takes.
  kFfn,
  kUnits,    // Of the dense block, or the shared experts.
  kChoices,  // Not squares, but for each routed expert the count of its rows.
  kExperts,
  kExpertUnits,
  kRoutedSum,  // What is projected back from the experts' latent.
  kFinal,      // The head's, which counts with the last layer.
};
inline constexpr int kInputs = static_cast<int>(Input::kFinal) + 1;

// Where each input's sums lie among those of a rank, or of a whole model.
class TallyLayout {
 public:
  // It is empty if the layer has no such input.
  struct Slot {
    Index offset = 0;
    Index vectors = 0;  // One, or one for each of the rank's experts.
    Index width = 0;

    Index size() const { return vectors * width; }
  };
  using Layer = std::array<Slot, kInputs>;

  TallyLayout() = default;
  explicit TallyLayout(const ModelSpec& spec, const Share& share = {});

  Index layers() const { return std::ssize(layers_); }
  Index size() const { return size_; }
  const Slot& At(Index layer, Input input) const { return layers_[layer][static_cast<int>(input)]; }

 private:
  std::vector<Layer> layers_;
  Index size_ = 0;
};

// The sums, in the backend's memory. Unless it is reserved, a tally keeps none, and only passes
// operations on.
class Tally {
 public:
  explicit Tally(Backend& backend) : backend_(backend) {}

  Status Reserve(const ModelSpec& spec, const Share& share);
  Status Clear();

  bool active() const { return sums() != nullptr; }
  double* sums() const { return sums_.as<double>(); }

  // All below is of this layer.
  void Turn(Index layer) { layer_ = layer; }

  void Add(Input input, const float* x, Index rows) const;
  void AddChoices(const GroupedExpertsArgs& args) const;
  ExpertSums OfExperts(Input input) const;

  // The backend's operations, with the inputs that arise within them.
  void MlaAttend(const MlaAttendArgs& args) const;
  void Ffn(const FfnArgs& args) const;

 private:
  const TallyLayout::Slot& SlotOf(Input input) const { return layout_.At(layer_, input); }
  double* SumsOf(Input input) const { return sums() + SlotOf(input).offset; }

  Backend& backend_;
  TallyLayout layout_;
  Buffer sums_;
  Index first_expert_ = 0;
  Index layer_ = 0;
};

}  // namespace kimi
