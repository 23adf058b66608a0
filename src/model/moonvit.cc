#include "model/moonvit.h"

#include <algorithm>

#include "backend/counting_backend.h"
#include "base/status.h"

namespace kimi {
namespace {

// Pieces are of about equal size, so that none is too small to keep a device busy.
RowRange NextPiece(Index first, Index rows, Index most) {
  constexpr Index kMultiple = 64;
  const Index left = rows - first;
  return {first, std::min({RoundUp(CeilDiv(left, CeilDiv(left, most)), kMultiple), most, left})};
}

Index PixelBytes(const VisionWork& work) { return work.grid.patches() * work.spec.patch_values(); }

}  // namespace

Result<MoonVit> MoonVit::Begin(Backend& backend, const VisionWeights& weights,
                               const VisionWork& work, const std::uint8_t* pixels) {
  MoonVit tower(backend, weights, work);
  KIMI_RETURN_IF_ERROR(tower.Reserve());
  backend.Upload(tower.pixels_.as<void>(), pixels, PixelBytes(work));
  KIMI_RETURN_IF_ERROR(backend.Fence());
  return tower;
}

Result<Index> MoonVit::ReservedBytes(const VisionWork& work) {
  CountingBackend backend;
  const VisionWeights weights;
  KIMI_RETURN_IF_ERROR(MoonVit(backend, weights, work).Reserve());
  return backend.allocated_bytes();
}

Status MoonVit::Reserve() {
  const VisionSpec& spec = work_.spec;
  const Index tokens = work_.max_rows / kMergedPatches;
  for (const auto& [buffer, bytes] :
       {std::pair(&pixels_, PixelBytes(work_)),
        std::pair(&x_, BytesOf<float>(work_.grid.patches() * spec.width)),
        std::pair(&merged_, BytesOf<float>(tokens * spec.merged_width())),
        std::pair(&projected_, BytesOf<float>(tokens * spec.output_width))}) {
    KIMI_ASSIGN_OR_RETURN(*buffer, backend_->Allocate(bytes, "encoding a picture"));
  }
  KIMI_ASSIGN_OR_RETURN(pass_, backend_->BeginVision(work_));
  return {};
}

Status MoonVit::Advance(float* out) {
  const bool projects = stage_ == Stage::kProject;
  const Index rows = projects ? work_.grid.tokens() : work_.grid.patches();
  const RowRange piece = NextPiece(row_, rows, work_.max_rows / (projects ? kMergedPatches : 1));
  projects ? Project(piece, out) : Run(piece);
  row_ += piece.count;
  if (row_ == rows) EndStage();
  return backend_->Fence();
}

void MoonVit::Run(RowRange patches) {
  float* x = x_.as<float>() + patches.first * work_.spec.width;
  if (stage_ == Stage::kEmbed) {
    return pass_->EmbedPatches(
        {weights_->patches, weights_->positions, pixels_.as<std::uint8_t>(), patches, x});
  }
  if (stage_ == Stage::kFinish)
    return pass_->Normalize({weights_->final_norm, x, patches.count, x});

  const VisionBlock& block = weights_->blocks[block_];
  if (stage_ == Stage::kStore) {
    return pass_->StoreHeads({block.attention_norm, block.qkv, patches, x});
  }
  pass_->AttendPatches({block.attention_output, patches, x});
  pass_->Mlp({block.mlp_norm, block.up, Gelu::kTanh, block.down, x, patches.count, x,
              /*accumulate=*/true});
}

void MoonVit::Project(RowRange tokens, float* out) {
  const VisionWeights& weights = *weights_;
  auto* merged = merged_.as<float>();
  auto* projected = projected_.as<float>();
  pass_->MergePatches({x_.as<float>(), tokens, merged});
  if (!weights.patch_norm.gain.empty()) {
    pass_->Normalize({weights.patch_norm, merged, tokens.count * kMergedPatches, merged});
  }
  pass_->Mlp({Normalizer(), weights.projector_up, Gelu::kErf, weights.projector_down, merged,
              tokens.count, projected, /*accumulate=*/false});
  if (!weights.output_norm.gain.empty()) {
    pass_->Normalize({weights.output_norm, projected, tokens.count, projected});
  }
  const Index width = work_.spec.output_width;
  backend_->Download(out + tokens.first * width, projected, BytesOf<float>(tokens.count * width));
}

void MoonVit::EndStage() {
  row_ = 0;
  const bool more_blocks = stage_ == Stage::kAttend && ++block_ < std::ssize(weights_->blocks);
  stage_ = more_blocks ? Stage::kStore : static_cast<Stage>(static_cast<int>(stage_) + 1);
}

}  // namespace kimi
