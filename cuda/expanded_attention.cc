#include "cuda/expanded_attention.h"

#include <algorithm>

#include "backend/cuda_sizes.h"
#include "backend/cuda_thresholds.h"
#include "cuda/attention_rows.h"
#include "cuda/kernels/hopper/mla_prefill.h"
#include "cuda/kernels/mla_prefill.h"
#include "cuda/tuning.h"

namespace kimi::cuda {

static_assert(kSlabTokens % kPageTokens == 0);

bool ExpandedAttention::Covers(const MlaSpec& spec) { return MlaPrefillCovers(spec); }

bool ExpandedAttention::IsOnHopper(const MlaSpec& spec) const {
  return stream_.tier() == Tier::kHopper && hopper::MlaPrefillCovers(spec);
}

Status ExpandedAttention::Reserve(const MlaSpec& spec, Index rows) {
  static constexpr std::string_view kPurpose = "attention's scratch memory";
  slab_tokens_ = std::clamp(RoundUp(stream_.tuning().prefill.slab_tokens, kPageTokens), kPageTokens,
                            SlabRoom(rows));
  const auto slab = [&](Index width) {
    return AllocateDevice(BytesOf<std::uint16_t>(slab_tokens_ * width), kPurpose);
  };
  KIMI_ASSIGN_OR_RETURN(slab_, slab(spec.latent_dim + spec.rope_dim));
  KIMI_ASSIGN_OR_RETURN(slab_keys_, slab(spec.heads * spec.nope_dim));
  KIMI_ASSIGN_OR_RETURN(slab_values_, slab(spec.heads * spec.value_dim));
  KIMI_ASSIGN_OR_RETURN(softmax_states_,
                        AllocateDevice(BytesOf<float2>(rows * spec.heads), kPurpose));
  if (!IsOnHopper(spec)) return {};
  KIMI_ASSIGN_OR_RETURN(claims_, AllocateDevice(sizeof(unsigned), kPurpose));
  stream_.Zero(claims_.as<void>(), sizeof(unsigned));
  return {};
}

void ExpandedAttention::Attend(const MlaAttendArgs& args, Index first_position) {
  const MlaSpec& spec = args.spec;
  const Index length = first_position + args.batch.rows;
  const Activations latents{slab_.as<void>(), Element::kBf16, args.cache.width};
  for (Index start = 0; start < length; start += slab_tokens_) {
    const Index tokens = std::min(slab_tokens_, length - start);
    const Index padded = RoundUp(tokens, kPageTokens);
    LaunchMlaGather(stream_, args.batch, args.cache, start, tokens, slab_.as<std::uint16_t>());
    products_.Heads(args.key_up, spec.heads, latents, padded,
                    {slab_keys_.as<void>(), Element::kBf16, spec.nope_dim, padded * spec.nope_dim});
    products_.Heads(
        args.value_up, spec.heads, latents, padded,
        {slab_values_.as<void>(), Element::kBf16, spec.value_dim, padded * spec.value_dim});

    // Rows that stand before this slab are finished.
    const Index done = std::max<Index>(start - first_position, 0);
    const MlaAttendArgs rest = RowsOf(args, done, args.batch.rows - done);
    const MlaSlab slab{.cache_rows = slab_.as<std::uint16_t>(),
                       .keys = slab_keys_.as<std::uint16_t>(),
                       .values = slab_values_.as<std::uint16_t>(),
                       .tokens = tokens,
                       .first_position = first_position + done - start,
                       .resumes = start > 0};
    float2* states = softmax_states_.as<float2>() + done * spec.heads;
    if (IsOnHopper(spec)) {
      hopper::LaunchMlaPrefill(stream_, rest, slab, states, claims_.as<unsigned>());
    } else {
      LaunchMlaPrefill(stream_, rest, slab, states);
    }
  }
}

}  // namespace kimi::cuda
