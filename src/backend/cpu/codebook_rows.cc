#include "backend/cpu/codebook_rows.h"

#include <type_traits>

#include "encoding/codebooks.h"

namespace kimi::cpu {
namespace {

using namespace codebooks;

template <typename Rows>
constexpr Rows Expand(const auto& entries, const auto& levels) {
  std::remove_const_t<Rows> out{};
  constexpr std::size_t kWeights = sizeof(out.rows[0]);
  constexpr std::size_t kBits = 16 / kWeights;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for (std::size_t k = 0; k < kWeights; ++k) {
      out.rows[i][k] = Rows::kZero + levels[entries[i] >> kBits * k & ((1 << kBits) - 1)];
    }
  }
  return out;
}

}  // namespace

constinit decltype(kIq1Rows) kIq1Rows = Expand<decltype(kIq1Rows)>(kIq1, kIq1Levels);
constinit decltype(kIq2XxsRows) kIq2XxsRows = Expand<decltype(kIq2XxsRows)>(kIq2Xxs, kIq2Levels);
constinit decltype(kIq2XsRows) kIq2XsRows = Expand<decltype(kIq2XsRows)>(kIq2Xs, kIq2Levels);
constinit decltype(kIq2SRows) kIq2SRows = Expand<decltype(kIq2SRows)>(kIq2S, kIq2Levels);
constinit decltype(kIq3XxsRows) kIq3XxsRows = Expand<decltype(kIq3XxsRows)>(kIq3Xxs, kIq3XxsLevels);
constinit decltype(kIq3SRows) kIq3SRows = Expand<decltype(kIq3SRows)>(kIq3S, kIq3SLevels);

}  // namespace kimi::cpu
