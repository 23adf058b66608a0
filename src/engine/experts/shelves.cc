#include "engine/experts/shelves.h"

#include <algorithm>
#include <map>

#include "engine/experts/file_image.h"

namespace kimi {
namespace {

Index LeastSlots(const Shelves::Shelf& shelf) { return std::min<Index>(shelf.experts, 2); }

}  // namespace

Shelves::Shelves(const ModelWeights& weights) {
  std::map<Index, Index> counts;
  for (const LayerWeights& layer : weights.layers) {
    for (const FfnWeights& expert : layer.experts) {
      if (!expert.gate.empty()) ++counts[FileImage(expert).bytes()];
    }
  }
  // Equal experts differ by the blocks that the ends of their arrays reach into.
  Index largest = 0;  // That the last shelf may come to hold.
  for (const auto& [bytes, experts] : counts) {
    if (bytes > largest) {
      largest = bytes + bytes / 16 + 12 * kDiskBlock;
      shelves_.push_back({0, 0});
    }
    shelves_.back() = {bytes, shelves_.back().experts + experts};
  }
}

Index Shelves::For(Index image_bytes) const {
  return std::ranges::lower_bound(shelves_, image_bytes, {}, &Shelf::slot_bytes) - shelves_.begin();
}

Index Shelves::Slots(const Shelf& shelf, Index bytes) const {
  Index least = 0;
  Index whole = 0;
  for (const Shelf& each : shelves_) {
    least += LeastSlots(each) * each.slot_bytes;
    whole += each.experts * each.slot_bytes;
  }
  if (bytes >= whole) return shelf.experts;
  if (bytes <= least) return LeastSlots(shelf);
  const auto more = static_cast<__int128_t>(shelf.experts - LeastSlots(shelf)) * (bytes - least);
  return LeastSlots(shelf) + static_cast<Index>(more / (whole - least));
}

Index Shelves::BytesWithin(Index bytes) const {
  Index total = 0;
  for (const Shelf& shelf : shelves_) total += Slots(shelf, bytes) * shelf.slot_bytes;
  return total;
}

}  // namespace kimi
