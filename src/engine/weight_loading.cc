#include "engine/weight_loading.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <span>
#include <vector>

#include "base/errors.h"
#include "base/mapped_file.h"

namespace kimi {
namespace {

using ByteRange = std::span<const std::uint8_t>;

constexpr std::size_t kReportBytes = std::size_t{32} << 20;

// Reads mapped bytes, and tells the caller how far it has come.
class Reader {
 public:
  Reader(Index total, const ProgressCallback& on_progress)
      : total_(static_cast<std::uint64_t>(total)), on_progress_(on_progress) {}

  Status Start() { return Report(0); }
  Status Finish() { return Report(total_); }

  Status Read(ByteRange range) {
    while (!range.empty()) {
      if (loaded_ - reported_ >= kReportBytes) KIMI_RETURN_IF_ERROR(Report(loaded_));
      const ByteRange piece = range.first(std::min(range.size(), kReportBytes));
      KIMI_RETURN_IF_ERROR(Prefault(piece));
      loaded_ += piece.size();
      range = range.subspan(piece.size());
    }
    return {};
  }

 private:
  Status Report(std::uint64_t loaded) {
    reported_ = loaded;
    if (on_progress_ && !on_progress_({loaded, total_})) return Cancelled("loading was cancelled");
    return {};
  }

  std::uint64_t total_;
  std::uint64_t loaded_ = 0;
  std::uint64_t reported_ = 0;
  const ProgressCallback& on_progress_;
};

// The order of the matrices' addresses, which within a file is the disk's order.
std::vector<MatrixSlot> InDiskOrder(ModelWeights& weights) {
  std::vector<MatrixSlot> slots = SlotsOf(weights);
  std::ranges::sort(slots, std::less(), [](const MatrixSlot& slot) { return slot.view->data; });
  return slots;
}

}  // namespace

Index WeightBytes(const ModelWeights& weights) {
  Index bytes = 0;
  ForEachMatrix(weights,
                [&](Part /*part*/, const Matrix& matrix) { bytes += matrix.StoredBytes(); });
  return bytes;
}

Index PlacedBytes(const Backend& backend, const ModelWeights& weights) {
  Index bytes = 0;
  ForEachMatrix(weights,
                [&](Part /*part*/, const Matrix& matrix) { bytes += backend.PlacedBytes(matrix); });
  return bytes;
}

Status LoadWeights(Backend& backend, ModelWeights& weights, void* memory, bool resident,
                   const ProgressCallback& on_progress) {
  Reader reader(WeightBytes(weights), on_progress);
  KIMI_RETURN_IF_ERROR(reader.Start());
  if (!resident) return reader.Finish();

  // However loading ends, no copy to `memory` may still be under way.
  absl::Cleanup settle = [&] { static_cast<void>(backend.Fence()); };
  auto* next = static_cast<std::byte*>(memory);
  for (const MatrixSlot& slot : InDiskOrder(weights)) {
    const Matrix stored = *slot.view;
    for (const auto part : stored.Storage()) KIMI_RETURN_IF_ERROR(reader.Read(part));
    slot.Replace(backend.Place(stored, next));
    if (const Index bytes = backend.PlacedBytes(stored); bytes > 0) {
      next += bytes;
      for (const auto part : stored.Storage()) DropPages(part);
    }
  }
  std::move(settle).Cancel();
  KIMI_RETURN_IF_ERROR(backend.Fence());
  return reader.Finish();
}

}  // namespace kimi
