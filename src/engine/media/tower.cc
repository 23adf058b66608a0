#include "engine/media/tower.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"
#include "base/mapped_file.h"

namespace kimi {
namespace {

// A file that was given its size and then not filled would otherwise show every picture as blank.
Status CheckWritten(const VisionWeights& weights) {
  std::vector<const Normalizer*> norms = {&weights.final_norm, &weights.patch_norm,
                                          &weights.output_norm};
  for (const VisionBlock& block : weights.blocks) norms.push_back(&block.mlp_norm);
  const auto blank = [](const Normalizer* norm) {
    return !norm->gain.empty() &&
           std::ranges::all_of(norm->gain.Storage()[0], [](auto byte) { return byte == 0; });
  };
  if (std::ranges::none_of(norms, blank)) return {};
  return DataLoss("a norm of the vision tower is all zeros; download its files again");
}

}  // namespace

Status Tower::Load() {
  if (placed_) return {};
  Index bytes = 0;
  ForEachVisionMatrix(stored_,
                      [&](const Matrix& matrix) { bytes += backend_.PlacedBytes(matrix); });
  Buffer memory;
  if (bytes > 0) {
    KIMI_ASSIGN_OR_RETURN(memory, backend_.Allocate(bytes, "the vision tower"));
  }

  VisionWeights weights = stored_;
  Status read;
  auto* next = memory.as<std::byte>();
  ForEachVisionMatrix(weights, [&](Matrix& matrix) {
    const std::span<const std::uint8_t> stored = matrix.Storage()[0];
    if (read.ok()) read = Prefault(stored);
    if (!read.ok() || bytes == 0) return;
    matrix = backend_.Place(matrix, std::exchange(next, next + backend_.PlacedBytes(matrix)));
    DropPages(stored);
  });
  KIMI_RETURN_IF_ERROR(backend_.Fence());
  KIMI_RETURN_IF_ERROR(read);
  KIMI_RETURN_IF_ERROR(CheckWritten(stored_));
  placed_ = std::move(weights);
  memory_ = std::move(memory);
  return {};
}

Status Tower::Work(TowerTask& task, Seconds duration) {
  if (!task.keeps_grid()) current_.reset();
  if (task.kind == TowerTask::Kind::kNone || task.kind == TowerTask::Kind::kWait) return {};
  Status status = CatchAll([&] { return Advance(task, duration); });
  if (task.done || !status.ok()) current_.reset();
  return status;
}

Status Tower::Advance(TowerTask& task, Seconds duration) {
  const auto start = std::chrono::steady_clock::now();
  if (task.kind == TowerTask::Kind::kBegin) {
    KIMI_RETURN_IF_ERROR(Load());
    KIMI_ASSIGN_OR_RETURN(current_, MoonVit::Begin(backend_, *placed_, plan_.WorkFor(task.shape),
                                                   task.pixels.data()));
  }
  do {
    KIMI_RETURN_IF_ERROR(current_->Advance(task.rows));
  } while (!current_->done() && std::chrono::steady_clock::now() - start < duration);
  if (!current_->done()) return {};

  const std::span rows(task.rows, task.shape.tokens() * plan_.spec.output_width);
  if (!std::ranges::all_of(rows, [](float value) { return std::isfinite(value); })) {
    return NonFinite(
        "the vision tower's output is not finite; its weights are probably damaged, so check the "
        "files or download them again");
  }
  task.done = true;
  return {};
}

}  // namespace kimi
