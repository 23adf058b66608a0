#include "engine/weight_loading.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <span>
#include <vector>

#include "base/errors.h"
#include "base/mapped_file.h"
#include "base/thread_pool.h"
#include "encoding/q8_0.h"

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

// What chooses, as the router and the indexer do, keeps its precision. So does the embedding, of
// which a token reads one row.
bool IsRoundable(Part part, const Matrix& stored) {
  return (part == Part::kAttention || part == Part::kKda || part == Part::kDenseFfn ||
          part == Part::kSharedExperts || part == Part::kRoutedProjections ||
          part == Part::kHead) &&
         CanRoundToQ8_0(stored);
}

bool IsRounded(Part part, const Matrix& stored, const Plan& plan) {
  return plan.weights.rounded > 0 && IsRoundable(part, stored);
}

Matrix RoundedView(const Matrix& stored, const void* data = nullptr) {
  return MakeMatrix(Encoding::kQ8_0, stored.rows, stored.cols, data);
}

Index RoundedBytes(const Matrix& stored) { return stored.rows * RoundedView(stored).row_bytes; }

// A backend that reads weights where they lie works in the host's memory, so its own holds them.
Index PlacedRoundedBytes(const Backend& backend, const Matrix& stored) {
  const Index copied = backend.PlacedBytes(RoundedView(stored));
  return copied > 0 ? copied : RoundUp(RoundedBytes(stored), kPlacementAlignment);
}

// Rounds matrices to Q8_0 on the way from their files to a backend.
class Rounder {
 public:
  Rounder(Backend& backend, Reader& reader) : backend_(backend), reader_(reader) {}

  Status Start(Index threads) {
    KIMI_ASSIGN_OR_RETURN(pool_, ThreadPool::Create(threads));
    return {};
  }

  // `memory` holds PlacedRoundedBytes().
  Result<Matrix> Place(const Matrix& stored, void* memory) {
    void* target = memory;
    if (backend_.PlacedBytes(RoundedView(stored)) > 0) {
      if (RoundedBytes(stored) > stage_bytes_) {
        stage_bytes_ = RoundedBytes(stored);
        KIMI_ASSIGN_OR_RETURN(stage_, AllocateHost(stage_bytes_, "rounding weights"));
      }
      target = stage_.as<void>();
    }
    const Matrix rounded = RoundedView(stored, target);

    // A piece at a time, so that little is ever held twice.
    const Index piece_rows = CeilDiv(kReportBytes, stored.row_bytes);
    for (Index first = 0; first < stored.rows; first += piece_rows) {
      const Matrix piece = stored.Rows(first, std::min(piece_rows, stored.rows - first));
      KIMI_RETURN_IF_ERROR(reader_.Read(piece.Storage()[0]));
      Round(piece, static_cast<std::uint8_t*>(target) + first * rounded.row_bytes);
      DropPages(piece.Storage()[0]);
    }
    return backend_.Place(rounded, memory);
  }

 private:
  void Round(const Matrix& piece, std::uint8_t* out) {
    constexpr Index kTaskBytes = 256 << 10;
    const Index step = CeilDiv(kTaskBytes, piece.row_bytes);
    pool_->Run(CeilDiv(piece.rows, step), [&](Index task, Index /*thread*/) {
      const Index first = task * step;
      RoundToQ8_0(piece.Rows(first, std::min(step, piece.rows - first)),
                  out + first * RoundedView(piece).row_bytes);
    });
  }

  Backend& backend_;
  Reader& reader_;
  std::unique_ptr<ThreadPool> pool_;
  Buffer stage_;
  Index stage_bytes_ = 0;
};

}  // namespace

WeightSizes MeasureWeights(const ModelWeights& weights, std::size_t dense_bits) {
  WeightSizes sizes;
  ForEachMatrix(weights, [&](Part part, const Matrix& matrix) {
    const Index stored = matrix.StoredBytes();
    const bool rounded = dense_bits == 8 && IsRoundable(part, matrix);
    sizes.stored += stored;
    sizes.held += rounded ? RoundedBytes(matrix) : stored;
    sizes.rounded += rounded ? RoundedBytes(matrix) : 0;
  });
  return sizes;
}

Index PlacedBytes(const Backend& backend, const ModelWeights& weights, const Plan& plan) {
  Index bytes = 0;
  ForEachMatrix(weights, [&](Part part, const Matrix& matrix) {
    bytes += IsRounded(part, matrix, plan) ? PlacedRoundedBytes(backend, matrix)
                                           : backend.PlacedBytes(matrix);
  });
  return bytes;
}

Status LoadWeights(Backend& backend, ModelWeights& weights, void* memory, const Plan& plan,
                   const ProgressCallback& on_progress) {
  Reader reader(plan.weights.stored, on_progress);
  Rounder rounder(backend, reader);
  if (plan.weights.rounded > 0) KIMI_RETURN_IF_ERROR(rounder.Start(plan.loading_threads));
  KIMI_RETURN_IF_ERROR(reader.Start());

  // However loading ends, no copy to `memory` may still be under way.
  absl::Cleanup settle = [&] { static_cast<void>(backend.Fence()); };
  auto* next = static_cast<std::byte*>(memory);
  for (const MatrixSlot& slot : InDiskOrder(weights)) {
    const Matrix stored = *slot.view;
    if (IsRounded(slot.part, stored, plan)) {
      KIMI_ASSIGN_OR_RETURN(const Matrix placed, rounder.Place(stored, next));
      slot.Replace(placed);
      next += PlacedRoundedBytes(backend, stored);
    } else if (plan.weights_fit) {
      for (const auto part : stored.Storage()) KIMI_RETURN_IF_ERROR(reader.Read(part));
      slot.Replace(backend.Place(stored, next));
      if (const Index bytes = backend.PlacedBytes(stored); bytes > 0) {
        next += bytes;
        for (const auto part : stored.Storage()) DropPages(part);
      }
    }
  }
  std::move(settle).Cancel();
  KIMI_RETURN_IF_ERROR(backend.Fence());
  return reader.Finish();
}

}  // namespace kimi
