#include "backend/cpu/squares.h"

#include <algorithm>
#include <array>

namespace kimi::cpu {
namespace {

constexpr Index kTaskCols = 256;

// A float's square is exact in a double, so fusing the product with the sum changes nothing.
template <std::size_t kRows>
void AddRows(const Inputs& x, Index first, Index begin, Index end, double* sums) {
  std::array<const float*, kRows> rows;
  for (std::size_t i = 0; i < kRows; ++i) rows[i] = x.Row<float>(first + static_cast<Index>(i));
  for (Index col = begin; col < end; ++col) {
    double sum = sums[col];
    for (const float* row : rows) sum += double{row[col]} * row[col];
    sums[col] = sum;
  }
}

}  // namespace

void AddSquares(const Inputs& x, Index begin, Index end, double* sums) {
  constexpr Index kRows = 8;  // They share each sum's load and store.
  Index row = 0;
  for (; row + kRows <= x.count; row += kRows) AddRows<kRows>(x, row, begin, end, sums);
  for (; row < x.count; ++row) AddRows<1>(x, row, begin, end, sums);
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
