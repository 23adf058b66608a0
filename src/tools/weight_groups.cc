#include "tools/weight_groups.h"

#include <utility>

namespace kimi::tools {
namespace {

std::string_view PartName(Part part) {
  switch (part) {
    case Part::kEmbedding:
      return "embedding";
    case Part::kAttention:
      return "attention";
    case Part::kIndexer:
      return "indexer";
    case Part::kKda:
      return "KDA";
    case Part::kRoutedProjections:
      return "expert latent";
    case Part::kDenseFfn:
      return "dense layers";
    case Part::kSharedExperts:
      return "shared experts";
    case Part::kRouter:
      return "router";
    case Part::kRoutedExperts:
      return "routed experts";
    case Part::kNorms:
      return "norms";
    case Part::kHead:
      return "head";
    case Part::kDraft:
    case Part::kDraftTaps:
      return "draft";
  }
  return {};
}

}  // namespace

std::string_view NameOf(Encoding encoding) {
  if (encoding == Encoding::kMxfp4Blocks) return InfoOf(Encoding::kMxfp4).name;
  return InfoOf(encoding == Encoding::kNvfp4Blocks ? Encoding::kNvfp4 : encoding).name;
}

void WeightGroups::Add(Part part, Encoding encoding, std::string scales, Index parameters,
                       Index bytes) {
  WeightGroup& group = groups_[{part, encoding, std::move(scales)}];
  group.parameters += parameters;
  group.bytes += bytes;
}

std::vector<WeightGroup> WeightGroups::List() const {
  std::vector<WeightGroup> list;
  list.reserve(groups_.size());
  for (const auto& [key, sums] : groups_) {
    const auto& [part, encoding, scales] = key;
    list.push_back({std::string(PartName(part)), std::string(NameOf(encoding)), sums.parameters,
                    sums.bytes, scales});
  }
  return list;
}

}  // namespace kimi::tools
