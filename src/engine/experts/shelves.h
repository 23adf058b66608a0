#pragma once

#include <vector>

#include "checkpoint/model_weights.h"

namespace kimi {

// How a cache of experts is cut into slots. Experts of about one size share a shelf of equal slots,
// so a model whose layers differ in their bits wastes little.
class Shelves {
 public:
  struct Shelf {
    Index slot_bytes;
    Index experts;  // In the model.
  };

  Shelves() = default;
  explicit Shelves(const ModelWeights& weights);
  explicit Shelves(std::vector<Shelf> shelves) : shelves_(std::move(shelves)) {}

  const std::vector<Shelf>& all() const { return shelves_; }  // The smallest slots first.

  // The one for an expert whose FileImage has this size.
  Index For(Index image_bytes) const;

  // How many slots a shelf has in a cache of at most `bytes`. Each holds the same part of its
  // experts, but at least one to compute and one to read.
  Index Slots(const Shelf& shelf, Index bytes) const;

  // The size of that cache, which is more than `bytes` if they are too few.
  Index BytesWithin(Index bytes) const;

 private:
  std::vector<Shelf> shelves_;
};

}  // namespace kimi
