#include "engine/weight_loading.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/errors.h"
#include "base/mapped_file.h"

namespace kimi {
namespace {

using ByteRange = std::span<const std::uint8_t>;

constexpr std::size_t kReportBytes = std::size_t{32} << 20;

// The weights' bytes in the order of their addresses, which within a file is the disk's order.
std::vector<ByteRange> SortedRanges(const ModelWeights& weights) {
  std::vector<ByteRange> ranges;
  ForEachMatrix(weights, [&](Part /*part*/, const Matrix& matrix) {
    ranges.push_back(matrix.Payload());
    if (!matrix.ScaleBytes().empty()) ranges.push_back(matrix.ScaleBytes());
  });
  std::ranges::sort(ranges, std::less(), &ByteRange::data);
  return ranges;
}

}  // namespace

Index WeightBytes(const ModelWeights& weights) {
  Index bytes = 0;
  ForEachMatrix(weights,
                [&](Part /*part*/, const Matrix& matrix) { bytes += matrix.StoredBytes(); });
  return bytes;
}

Status LoadWeights(const ModelWeights& weights, bool resident,
                   const ProgressCallback& on_progress) {
  const auto total = static_cast<std::uint64_t>(WeightBytes(weights));
  std::uint64_t reported = 0;
  const auto report = [&](std::uint64_t loaded) -> Status {
    reported = loaded;
    if (on_progress && !on_progress({loaded, total})) return Cancelled("loading was cancelled");
    return {};
  };

  KIMI_RETURN_IF_ERROR(report(0));
  std::uint64_t loaded = 0;
  for (ByteRange range : resident ? SortedRanges(weights) : std::vector<ByteRange>()) {
    while (!range.empty()) {
      if (loaded - reported >= kReportBytes) KIMI_RETURN_IF_ERROR(report(loaded));
      const ByteRange piece = range.first(std::min(range.size(), kReportBytes));
      KIMI_RETURN_IF_ERROR(Prefault(piece));
      loaded += piece.size();
      range = range.subspan(piece.size());
    }
  }
  return report(total);
}

}  // namespace kimi
