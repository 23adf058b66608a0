#pragma once

#include <vector>

#include "backend/tallier.h"
#include "cuda/products.h"
#include "cuda/scratch.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The routed experts. Which of them were chosen never reaches the host, and no launch depends on
// it.
class Experts {
 public:
  // What one of the three matrices is like, across a layer's experts.
  struct Role {
    FfnMember member;
    Index rows;
    Index cols;
    std::vector<Encoding> encodings;  // Almost always one.
    bool tensor_cores;

    bool SuitsGroupedProduct() const;

    static Role Of(const std::vector<FfnWeights>& experts, FfnMember member, bool fast);
  };

  struct Layer {
    Role gate;
    Role up;
    Role down;
    bool gated;  // Whether gate and up can share a kernel.
    int max_tile_rows;
  };

  Experts(Stream& stream, Scratch& scratch, Products& products, Precision precision)
      : stream_(stream),
        scratch_(scratch),
        products_(products),
        fast_(precision == Precision::kFast) {}

  Status Reserve(const ModelSpec& model, Index max_rows);
  Status Bind(const ExpertStore& placed, Index layer);

  // In place of that: each of these experts will be placed, and its Entry() written, before it is
  // chosen.
  void Expect(const ExpertStore& stored, Index layer);
  FfnWeights* Entry(Index layer, Index expert) const {
    return tables_.as<FfnWeights>() + layer * expert_count_ + expert;
  }

  // Null unless the layer's experts are bound or expected.
  const Layer* Find(Index layer) const;

  // Any sums are as for a Tallier.
  void Run(const GroupedExpertsArgs& args, const ExpertSums& units = {});

 private:
  std::vector<FfnWeights> ExpertsOf(const ExpertStore& store, Index layer) const;
  Layer Describe(const std::vector<FfnWeights>& experts) const;

  // These two return the products with `down`, a row for each choice. The first is Hopper's.
  Activations RunGrouped(const GroupedExpertsArgs& args, const Layer& layer);
  Activations RunPortable(const GroupedExpertsArgs& args, const Layer& layer,
                          const ExpertSums& units);

  bool PrefersGrouped(const GroupedExpertsArgs& args, const Layer& layer) const;
  int PortableTileRows(const GroupedExpertsArgs& args, const Layer& layer) const;

  // The choices as they come, and sorted into tiles.
  ExpertChoices Unsorted(const GroupedExpertsArgs& args) const;
  ExpertChoices Sort(const GroupedExpertsArgs& args, int tile_rows, bool even);

  // Completes `product`, which describes the choices, for one role, and launches it.
  void Multiply(Product product, const Role& role, const Activations& x, const Activations& out);

  Stream& stream_;
  Scratch& scratch_;
  Products& products_;
  bool fast_;
  Index expert_count_ = 0;
  std::vector<Layer> layers_;
  Buffer tables_;  // Each layer's FfnWeights, for kernels to read.
  Buffer order_;
  Buffer tiles_;
};

}  // namespace kimi::cuda
