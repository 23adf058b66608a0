#include "backend/cpu/expert_groups.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace kimi::cpu {
namespace {

// Threads count and place parts of the choices. Only the sum over the parts between is serial.
constexpr Index kMostParts = 16;
constexpr Index kFewestChoicesInPart = 2048;

Index CursorStride(const MoeSpec& spec) { return RoundUp(spec.experts, 16); }

}  // namespace

Status ExpertGroups::Reserve(const MoeSpec& spec, Index max_rows) {
  const Index choices = max_rows * spec.experts_per_token;
  firsts_.resize(spec.experts + 1);
  KIMI_ASSIGN_OR_RETURN(
      cursors_, team_.Allocate(BytesOf<Index>(kMostParts * CursorStride(spec)), "expert groups"));
  KIMI_ASSIGN_OR_RETURN(rows_, team_.Allocate(BytesOf<std::int32_t>(choices), "expert groups"));
  KIMI_ASSIGN_OR_RETURN(shares_, team_.Allocate(BytesOf<float>(choices), "expert groups"));
  return {};
}

void ExpertGroups::Sort(const MoeSpec& spec, const Routing& routing, Index rows) {
  const Index choices = rows * spec.experts_per_token;
  const Index parts = std::clamp<Index>(choices / kFewestChoicesInPart, 1, kMostParts);
  const auto start = [&](Index part) { return choices * part / parts; };
  const auto cursors = [&](Index part) { return cursors_.as<Index>() + part * CursorStride(spec); };

  team_.ForEach(parts, [&](Index part, const Scratch&) {
    Index* counts = cursors(part);
    std::fill_n(counts, spec.experts, 0);
    for (Index i = start(part), end = start(part + 1); i < end; ++i) {
      if (routing.experts[i] != kNoExpert) ++counts[routing.experts[i]];
    }
  });
  Index next = 0;
  for (Index expert = 0; expert < spec.experts; ++expert) {
    firsts_[expert] = next;
    for (Index part = 0; part < parts; ++part) next += std::exchange(cursors(part)[expert], next);
  }
  firsts_[spec.experts] = next;
  team_.ForEach(parts, [&](Index part, const Scratch&) {
    for (Index i = start(part), end = start(part + 1); i < end; ++i) {
      if (routing.experts[i] == kNoExpert) continue;
      const Index slot = cursors(part)[routing.experts[i]]++;
      rows_.as<std::int32_t>()[slot] = static_cast<std::int32_t>(i / spec.experts_per_token);
      shares_.as<float>()[slot] = routing.weights[i];
    }
  });
}

}  // namespace kimi::cpu
