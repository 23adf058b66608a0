#include "cuda/scratch.h"

#include <algorithm>

#include "cuda/thresholds.h"

namespace kimi::cuda {
namespace {

// A larger matrix is expanded in parts.
constexpr Index kMaxExpandedBytes = Index{128} << 20;

}  // namespace

Status Scratch::Reserve(const ModelSpec& spec, Index max_rows, Precision precision) {
  const MlaSpec& mla = spec.mla;
  const MoeSpec& moe = spec.moe;
  const bool fast = precision == Precision::kFast;
  const Index size = fast ? 2 : 4;
  const Index hidden = AlignedWidth(spec.hidden_size);
  const Index dense = AlignedWidth(std::max(spec.dense_width, moe.shared_width));
  const Index expert = AlignedWidth(moe.expert_width);
  const Index per_head = AlignedWidth(std::max({mla.latent_dim, mla.nope_dim, mla.value_dim}));
  const Index routed = AlignedWidth(spec.RoutedSize());
  const Index widest = std::max({hidden, dense, routed, AlignedWidth(mla.query_rank),
                                 mla.heads * per_head, AlignedWidth(spec.kda.width())});

  // The matrices of all heads, and the router, are expanded whole.
  const Index tallest = std::max({widest, spec.vocab_size, mla.heads * (per_head + mla.rope_dim)});
  const Index expanded = std::max(
      {std::min(2 * widest * tallest, kMaxExpandedBytes), 2 * 8 * widest,
       2 * mla.heads * per_head * (AlignedWidth(mla.nope_dim) + AlignedWidth(mla.value_dim)),
       4 * moe.experts * hidden});
  const std::array bytes = {
      fast ? max_rows * 2 * widest : 0,
      max_rows * size * std::max(dense, moe.experts_per_token * expert),
      max_rows * std::max({2 * 4 * dense, 4 * AlignedWidth(moe.experts),
                           moe.experts_per_token * std::max(size * routed, 2 * 4 * expert)}),
      fast && max_rows > kFewRows ? expanded : 0};
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    KIMI_ASSIGN_OR_RETURN(regions_[i].buffer, AllocateDevice(bytes[i], "scratch"));
    regions_[i].bytes = bytes[i];
  }

  const Index counter_bytes = BytesOf<unsigned>(2 + kFewRows);
  KIMI_ASSIGN_OR_RETURN(counters_, AllocateDevice(counter_bytes, "scratch"));
  stream_.Zero(counters_.as<void>(), counter_bytes);
  return {};
}

Activations Scratch::Rows(Region region, Element element, Index rows, Index width) {
  if (rows > Capacity(region, element, width)) {
    stream_.Fail({ErrorCode::kInternal, "an operation is larger than the GPU's scratch memory"});
  }
  return {regions_[static_cast<std::size_t>(region)].buffer.as<void>(), element,
          AlignedWidth(width)};
}

Index Scratch::Capacity(Region region, Element element, Index width) const {
  return regions_[static_cast<std::size_t>(region)].bytes / (AlignedWidth(width) * SizeOf(element));
}

}  // namespace kimi::cuda
