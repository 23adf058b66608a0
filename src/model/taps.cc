#include "model/taps.h"

namespace kimi {

Status Taps::Reserve(Index max_rows) {
  if (count() == 0) return {};
  stride_ = RoundUp(max_rows * spec_.hidden_size, kPlacementAlignment / BytesOf<float>(1));
  KIMI_ASSIGN_OR_RETURN(values_,
                        backend_.Allocate(BytesOf<float>(count() * stride_), "the draft's taps"));
  KIMI_RETURN_IF_ERROR(all_rows_.Reserve(backend_, max_rows));
  for (Index row = 0; row < max_rows; ++row) all_rows_.Add(Narrow(row));
  all_rows_.Upload(backend_);
  return {};
}

bool Taps::AnyBefore(Index layer) const {
  return std::ranges::count(spec_.draft.taps, partners_.share().first_layer + layer - 1) > 0;
}

void Taps::TakeBefore(Index layer, const Residual& residual, const DepthScorer& scorer) {
  for (Index tap = 0; tap < count(); ++tap) {
    if (LayerAfter(tap) != layer) continue;
    if (spec_.draft.taps_mixed && residual.Mix(scorer, (*this)[tap])) continue;
    // Unlike a copy, this can be part of a captured stretch.
    const Block sum = residual.sum();
    backend_.Gather({sum.data, sum.width, all_rows_.device(), sum.rows, (*this)[tap]});
  }
}

void Taps::Receive(Index rows) {
  for (Index tap = 0; tap < count(); ++tap) {
    if (LayerAfter(tap) >= 0) continue;
    partners_.communicator().Receive({(*this)[tap], rows, spec_.hidden_size});
  }
}

void Taps::Send(Index rows) {
  for (Index tap = 0; tap < count(); ++tap) {
    if (LayerAfter(tap) >= std::ssize(spec_.layers)) continue;
    partners_.communicator().Send({(*this)[tap], rows, spec_.hidden_size});
  }
}

}  // namespace kimi
