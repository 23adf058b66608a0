#include "backend/cpu/squares.h"

#include <algorithm>
#include <array>
#include <span>

namespace kimi::cpu {
namespace {

constexpr Index kTaskCols = 256;

// So many rows are summed in float32 before they join a sum. That makes the loop as fast as memory
// with the narrowest vectors, so it needs no kernel for each instruction set.
constexpr Index kBlockRows = 8;
constexpr Index kLanes = 4;
using Floats = float __attribute__((vector_size(4 * kLanes)));

void AddBlock(std::span<const float* const> rows, Index begin, Index end, double* sums) {
  Index col = begin;
  for (; col + 2 * kLanes <= end; col += 2 * kLanes) {
    Floats low = {};
    Floats high = {};
    for (const float* row : rows) {
      const auto first = LoadUnaligned<Floats>(row + col);
      const auto second = LoadUnaligned<Floats>(row + col + kLanes);
      low += first * first;
      high += second * second;
    }
    for (Index i = 0; i < kLanes; ++i) sums[col + i] += low[i];
    for (Index i = 0; i < kLanes; ++i) sums[col + kLanes + i] += high[i];
  }
  for (; col < end; ++col) {
    for (const float* row : rows) sums[col] += double{row[col]} * row[col];
  }
}

}  // namespace

void AddSquares(const Inputs& x, Index begin, Index end, double* sums) {
  std::array<const float*, kBlockRows> starts;
  for (Index first = 0; first < x.count; first += kBlockRows) {
    const std::span rows = std::span(starts).first(std::min(kBlockRows, x.count - first));
    for (Index i = 0; i < std::ssize(rows); ++i) rows[i] = x.Row<float>(first + i);
    AddBlock(rows, begin, end, sums);
  }
}

void AddSquares(Team& team, const Inputs& x, Index width, double* sums) {
  team.ForEachRange(width, kTaskCols, [&](Index begin, Index end, const Scratch&) {
    AddSquares(x, begin, end, sums);
  });
}

void AddSquares(Team& team, absl::FunctionRef<Inputs(Index)> rows_of, Index width,
                const ExpertSums& experts) {
  constexpr Index kCols = 4 * kTaskCols;
  const Index parts = CeilDiv(width, kCols);
  team.ForEachRange(experts.count * parts, 1, [&](Index begin, Index end, const Scratch&) {
    for (Index task = begin; task < end; ++task) {
      const Index expert = experts.first + task / parts;
      const Index col = task % parts * kCols;
      AddSquares(rows_of(expert), col, std::min(col + kCols, width), experts.Of(expert, width));
    }
  });
}

}  // namespace kimi::cpu
