#include "engine/calibration.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"

namespace kimi {

Calibration::Calibration(Engine& engine)
    : engine_(engine),
      spec_(engine.checkpoint().spec),
      split_(engine.split()),
      whole_(spec_),
      pages_(engine.plan().cache_pages),
      best_(batch_chunks()) {
  std::iota(pages_.begin(), pages_.end(), 0);
  for (int rank = 0; rank < split_.ranks(); ++rank) {
    const Share share = ShareOf(rank);
    of_ranks_.emplace_back(SpecOfStage(spec_, split_, share.grid.stage()), share);
  }
}

Share Calibration::ShareOf(int rank) const {
  const Grid grid = split_.GridOf(rank);
  return {grid, split_.FirstLayer(spec_, grid.stage()), split_.whole_experts};
}

// A chunk that is longer than a step is alone, and its state goes to and fro between two.
Status Calibration::Reserve() {
  states_.resize(std::max<Index>(batch_chunks(), 2));
  for (SnapshotRef& state : states_) {
    KIMI_ASSIGN_OR_RETURN(state, engine_.snapshots().Take());
  }
  return {};
}

Status Calibration::Evaluate(std::span<const TokenId> tokens) {
  const Index length = engine_.plan().context;
  const Index pages = CeilDiv(length, kPageTokens);
  const Index most = engine_.plan().batch_tokens();
  for (Index first = 0, turn = 0; first < length; first += most, turn ^= 1) {
    step_.clear();
    for (Index chunk = 0; chunk < std::ssize(tokens) / length; ++chunk) {
      step_.push_back(
          {.tokens = tokens.subspan(chunk * length + first, std::min(most, length - first)),
           .first_position = first,
           .pages = std::span(pages_).subspan(chunk * pages, pages),
           .state_before = first > 0 ? states_[turn ^ 1]->state : nullptr,
           .state_after = states_[chunk + turn]->state});
    }
    KIMI_RETURN_IF_ERROR(engine_.Step(step_, best_.data(), [] { return false; }));
  }
  return {};
}

// The ranks of a stage have some experts each, or some columns of every vector, or else all the
// same. Then the first one's count.
std::vector<Calibration::Piece> Calibration::PiecesOf(Index layer, Input input) const {
  const TallyLayout::Slot& whole = whole_.At(layer, input);
  int stage = 0;
  while (split_.FirstLayer(spec_, stage + 1) <= layer) ++stage;
  std::vector<Piece> pieces;
  for (Index place = 0, found = 0; found < whole.size(); ++place) {
    const int rank = split_.GridOf(0).RankOf(stage, static_cast<int>(place));
    const TallyLayout::Slot& own = of_ranks_[rank].At(layer - ShareOf(rank).first_layer, input);
    pieces.push_back({rank, own, own.vectors < whole.vectors ? found : place * own.width});
    found += own.size();
  }
  return pieces;
}

Status Calibration::Read(Index layer, Input input, std::span<double> sums) {
  const Index stride = whole_.At(layer, input).width;
  for (const Piece& piece : PiecesOf(layer, input)) {
    const Extent extent = piece.extent();
    std::vector<double> own(piece.own.size());
    KIMI_RETURN_IF_ERROR(
        engine_.Download(piece.rank, {&extent, 1}, std::as_writable_bytes(std::span(own))));
    for (Index i = 0; i < piece.own.vectors; ++i) {
      std::copy_n(&own[i * piece.own.width], piece.own.width, &sums[piece.first + i * stride]);
    }
  }
  return {};
}

Status Calibration::Write(Index layer, Input input, std::span<const double> sums) {
  const Index stride = whole_.At(layer, input).width;
  for (const Piece& piece : PiecesOf(layer, input)) {
    const Extent extent = piece.extent();
    std::vector<double> own(piece.own.size());
    for (Index i = 0; i < piece.own.vectors; ++i) {
      std::copy_n(&sums[piece.first + i * stride], piece.own.width, &own[i * piece.own.width]);
    }
    KIMI_RETURN_IF_ERROR(
        engine_.Upload(piece.rank, 1, {&extent, 1}, std::as_writable_bytes(std::span(own))));
  }
  return {};
}

}  // namespace kimi
