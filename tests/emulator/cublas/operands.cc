#include "emulator/cublas/operands.h"

#include <algorithm>
#include <string>
#include <vector>

#include "emulator/diagnostics.h"

namespace kimi::emulator {
namespace {

constexpr std::int64_t kAlignment = 16;

std::int64_t StartOf(const Matrices& matrices) {
  return reinterpret_cast<std::int64_t>(matrices.data);
}

std::int64_t SpanOf(const Matrices& matrices, std::int64_t batch) {
  return matrices.ColumnOffset(batch - 1, matrices.columns - 1) + matrices.column_bytes();
}

std::vector<std::int64_t> SortedColumnStarts(const Matrices& matrices, std::int64_t batch) {
  std::vector<std::int64_t> starts;
  for (std::int64_t item = 0; item < batch; ++item) {
    for (std::int64_t column = 0; column < matrices.columns; ++column) {
      starts.push_back(StartOf(matrices) + matrices.ColumnOffset(item, column));
    }
  }
  std::sort(starts.begin(), starts.end());
  return starts;
}

void CheckPlacement(const char* call, const std::string& name, const Matrices& matrices,
                    std::int64_t batch, int device) {
  const auto require_aligned = [&](const std::string& what, std::int64_t bytes) {
    if (bytes % kAlignment == 0) return;
    AbortOnMisuse(call, "the " + what + " of " + name + " is " +
                            std::to_string(bytes % kAlignment) + " past a multiple of 16 bytes");
  };
  if (matrices.stride < 0) AbortAsUnimplemented(std::string(call) + " with a negative stride");
  require_aligned("address", StartOf(matrices));
  require_aligned("pitch", matrices.ColumnOffset(0, 1));
  if (batch > 1) require_aligned("stride", matrices.ColumnOffset(1, 0));
  const std::int64_t span = SpanOf(matrices, batch);
  if (!library::IsDeviceRange(device, matrices.data, span)) {
    AbortOnMisuse(call, name + ", " + DescribeRange(matrices.data, span) +
                            ", is not within one allocation of the handle's device");
  }
}

// Whether a column of `input` meets one of those that start at `outputs`, which do not overlap.
bool Overlaps(const Gemm& gemm, const Matrices& input, const std::vector<std::int64_t>& outputs) {
  const std::int64_t output_bytes = gemm.c.column_bytes();
  if (StartOf(input) >= outputs.back() + output_bytes ||
      StartOf(input) + SpanOf(input, gemm.batch) <= outputs.front()) {
    return false;
  }
  for (const std::int64_t start : SortedColumnStarts(input, gemm.batch)) {
    const auto next = std::upper_bound(outputs.begin(), outputs.end(), start - output_bytes);
    if (next != outputs.end() && *next < start + input.column_bytes()) return true;
  }
  return false;
}

}  // namespace

void CheckOperands(const char* call, const Gemm& gemm, int device) {
  CheckPlacement(call, "A", gemm.a, gemm.batch, device);
  CheckPlacement(call, "B", gemm.b, gemm.batch, device);
  CheckPlacement(call, "C", gemm.c, gemm.batch, device);

  const std::vector<std::int64_t> outputs = SortedColumnStarts(gemm.c, gemm.batch);
  const auto too_close = [&](std::int64_t first, std::int64_t second) {
    return second - first < gemm.c.column_bytes();
  };
  if (std::adjacent_find(outputs.begin(), outputs.end(), too_close) != outputs.end()) {
    AbortOnMisuse(call, "the batch items of C overlap");
  }
  if (Overlaps(gemm, gemm.a, outputs)) AbortOnMisuse(call, "C overlaps A");
  if (Overlaps(gemm, gemm.b, outputs)) AbortOnMisuse(call, "C overlaps B");
}

}  // namespace kimi::emulator
