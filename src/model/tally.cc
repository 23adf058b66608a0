#include "model/tally.h"

#include <algorithm>

#include "base/status.h"

namespace kimi {

TallyLayout::TallyLayout(const ModelSpec& spec, const Share& share) : layers_(spec.layers.size()) {
  const MlaSpec& mla = spec.mla;
  const MoeSpec& moe = spec.moe;
  for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
    const auto add = [&](Input input, Index width, Index vectors = 1) {
      layers_[layer][static_cast<int>(input)] = {size_, vectors, width};
      size_ += vectors * width;
    };
    using enum Input;
    add(kAttention, spec.hidden_size);
    if (spec.layers[layer].mixer == Mixer::kKda) {
      add(kDecayLatent, spec.kda.head_dim);
      if (!spec.kda.full_rank_gate) add(kGateLatent, spec.kda.head_dim);
      add(kHeads, spec.kda.width());
    } else {
      add(kQueryLatent, mla.query_rank);
      add(kQueries, mla.heads * (mla.nope_dim + mla.rope_dim));
      add(kMixedLatents, mla.heads * mla.latent_dim);
      add(kHeads, mla.heads * mla.value_dim);
    }
    add(kFfn, spec.hidden_size);
    add(kUnits, spec.layers[layer].moe ? moe.shared_width : spec.dense_width);
    if (spec.layers[layer].moe) {
      add(kChoices, 1, share.Experts(moe));
      add(kExperts, spec.RoutedSize(), share.Experts(moe));
      add(kExpertUnits, moe.expert_width, share.Experts(moe));
      add(kRoutedSum, moe.latent_dim);
    }
    if (layer + 1 == layers_.size() && share.grid.last_stage()) add(kFinal, spec.hidden_size);
  }
}

Status Tally::Reserve(const ModelSpec& spec, const Share& share) {
  layout_ = TallyLayout(spec, share);
  first_expert_ = share.FirstExpert(spec.moe);
  KIMI_ASSIGN_OR_RETURN(sums_,
                        backend_.Allocate(BytesOf<double>(layout_.size()), "calibration's sums"));
  return {};
}

Status Tally::Clear() {
  constexpr Index kPiece = Index{1} << 20;
  const std::vector<double> zeros(std::min(layout_.size(), kPiece));
  for (Index at = 0; at < layout_.size(); at += kPiece) {
    backend_.Upload(sums() + at, zeros.data(),
                    BytesOf<double>(std::min(kPiece, layout_.size() - at)));
  }
  return backend_.Fence();
}

void Tally::Add(Input input, const float* x, Index rows) const {
  if (active()) backend_.tallier()->TallyRows({x, rows, SlotOf(input).width, SumsOf(input)});
}

void Tally::AddChoices(const GroupedExpertsArgs& args) const {
  if (!active()) return;
  backend_.tallier()->TallyChoices({args.spec, args.routing, args.x, args.rows,
                                    SlotOf(Input::kExperts).width, OfExperts(Input::kExperts),
                                    SumsOf(Input::kChoices)});
}

ExpertSums Tally::OfExperts(Input input) const {
  return active() ? ExpertSums{SumsOf(input), first_expert_, SlotOf(input).vectors} : ExpertSums();
}

void Tally::MlaAttend(const MlaAttendArgs& args) const {
  if (!active()) return backend_.MlaAttend(args);
  Add(Input::kQueries, args.queries, args.batch.rows);
  backend_.tallier()->TallyAttention(args, SumsOf(Input::kMixedLatents));
}

void Tally::Ffn(const FfnArgs& args) const {
  if (!active()) return backend_.Ffn(args);
  backend_.tallier()->TallyFfn(args, SumsOf(Input::kUnits));
}

}  // namespace kimi
