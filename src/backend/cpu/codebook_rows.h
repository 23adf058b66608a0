// The codebooks of the IQ types with a byte for each weight: its level plus a zero, so that it is
// positive.
#pragma once

#include <cstdint>

namespace kimi::cpu {

template <int kSize, int kWeights, int kZeroCode>
struct CodebookRows {
  static constexpr int kZero = kZeroCode;
  alignas(64) std::uint8_t rows[kSize][kWeights];
};

extern const CodebookRows<2048, 8, 1> kIq1Rows;
extern const CodebookRows<256, 8, 64> kIq2XxsRows;
extern const CodebookRows<512, 8, 64> kIq2XsRows;
extern const CodebookRows<1024, 8, 64> kIq2SRows;
extern const CodebookRows<256, 4, 64> kIq3XxsRows;
extern const CodebookRows<512, 4, 16> kIq3SRows;

}  // namespace kimi::cpu
