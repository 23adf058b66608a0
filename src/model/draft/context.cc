#include "model/draft/context.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

namespace kimi {
namespace {

constexpr Index kBacklogRows = 128;

}  // namespace

Status DraftContext::Reserve(Index max_rows) {
  const auto floats = [&](Index count) {
    return backend_.Allocate(BytesOf<float>(count), "the draft's context");
  };
  capacity_ = std::min(max_rows, kBacklogRows);
  stride_ = RoundUp(capacity_ * spec_.hidden_size, kPlacementAlignment / BytesOf<float>(1));
  KIMI_ASSIGN_OR_RETURN(backlog_, floats(std::ssize(spec_.draft.taps) * stride_));
  KIMI_ASSIGN_OR_RETURN(context_, floats(max_rows * spec_.hidden_size));
  for (auto* column : {&positions_, &table_starts_, &pages_}) {
    KIMI_RETURN_IF_ERROR(column->Reserve(backend_, max_rows));
  }
  return {};
}

Status DraftContext::Add(std::span<const StepSequence> step, TapRows taps,
                         std::span<const CacheLayer> cache) {
  Index rows = 0;
  for (const StepSequence& sequence : step) rows += std::ssize(sequence.tokens);
  if (positions_.size() + rows > capacity_ || Overwrites(step)) KIMI_RETURN_IF_ERROR(Flush(cache));
  const Index waiting = positions_.size();
  NoteRows(step);
  if (rows > capacity_) return Project(taps, cache);
  for (Index tap = 0; tap < std::ssize(spec_.draft.taps); ++tap) {
    backend_.Download(Backlog(tap) + waiting * spec_.hidden_size, taps(tap),
                      BytesOf<float>(rows * spec_.hidden_size));
  }
  return {};
}

Status DraftContext::Flush(std::span<const CacheLayer> cache) {
  if (positions_.size() == 0) return {};
  return Project([this](Index tap) { return Backlog(tap); }, cache);
}

// A refused draft's row is written again, and so is one whose page has changed hands. The two
// writes must not be in one batch.
bool DraftContext::Overwrites(std::span<const StepSequence> step) const {
  for (const StepSequence& sequence : step) {
    for (Index i = 0; i < std::ssize(sequence.tokens); ++i) {
      const Index position = sequence.first_position + i;
      for (Index row = 0; row < pages_.size(); ++row) {
        if (pages_[row] == sequence.pages[position / kPageTokens] &&
            positions_[row] % kPageTokens == position % kPageTokens) {
          return true;
        }
      }
    }
  }
  return false;
}

void DraftContext::NoteRows(std::span<const StepSequence> step) {
  for (const StepSequence& sequence : step) {
    for (Index i = 0; i < std::ssize(sequence.tokens); ++i) {
      const Index position = sequence.first_position + i;
      positions_.Add(Narrow(position));
      table_starts_.Add(Narrow(pages_.size() - position / kPageTokens));
      pages_.Add(sequence.pages[position / kPageTokens]);
    }
  }
}

Status DraftContext::Project(TapRows taps, std::span<const CacheLayer> cache) {
  const auto columns = {&positions_, &table_starts_, &pages_};
  const absl::Cleanup empty = [&] {
    for (auto* column : columns) column->Clear();
  };
  for (const auto* column : columns) column->Upload(backend_);
  const Index rows = positions_.size();
  const float epsilon = spec_.draft.norm_epsilon;
  auto* context = context_.as<float>();
  for (Index i = 0; i < std::ssize(weights_.taps); ++i) {
    const auto& [norm, projection] = weights_.taps[i];
    if (!norm.empty()) backend_.RmsNorm({norm, epsilon, taps(i), rows, taps(i)});
    backend_.Linear({projection, taps(i), rows, context, /*accumulate=*/i > 0});
  }
  backend_.RmsNorm({weights_.context_norm, epsilon, context, rows, context});
  const BatchRows batch{rows, positions_.device(), table_starts_.device(), pages_.device()};
  for (std::size_t layer = 0; layer < cache.size(); ++layer) {
    attention_.Remember(weights_.layers[layer], batch, cache[layer], context);
  }
  return backend_.Fence();
}

}  // namespace kimi
