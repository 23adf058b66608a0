#include <algorithm>

#include "backend/cuda_vision_sizes.h"
#include "gpu/replicas.h"
#include "gpu/sizes.h"
#include "gpu/tower.h"
#include "gpu/workloads.h"

namespace kimi::gpu_check {
namespace {

// One block on a whole grid, in pieces of equal size. Its weights are small beside its activations,
// so they have no copies.
class BlockRound final : public Round {
 public:
  BlockRound(const TowerShape& shape, const GridShape& grid)
      : Round(SpecFor(8, 8), 1),
        width_(shape.spec.width),
        patches_(grid.patches()),
        piece_(CeilDiv(patches_, CeilDiv(patches_, cuda::kVisionRows))),
        block_(HostTower(shape).Place(rig_).blocks[0]),
        x_(RandomDeviceFloats(rig_, patches_ * width_)),
        pass_(rig_->BeginVision({shape.spec, grid, cuda::kVisionRows}).value()) {
    const Index heads = shape.spec.attention_width();
    const Index weights = width_ * (4 * heads + 2 * shape.spec.mlp_width);
    Plan(CostOf(2 * weights + BytesOf<float>(2 * patches_ * width_),
                patches_ * (weights + 2 * patches_ * heads)));
  }

 private:
  void Queue(Index /*operation*/) override {
    for (Index first = 0; first < patches_; first += piece_) {
      pass_->StoreHeads({block_.attention_norm, block_.qkv, Piece(first), x_ + first * width_});
    }
    for (Index first = 0; first < patches_; first += piece_) {
      float* x = x_ + first * width_;
      pass_->AttendPatches({block_.attention_output, Piece(first), x});
      pass_->Mlp({block_.mlp_norm, block_.up, Gelu::kTanh, block_.down, x, Piece(first).count, x,
                  /*accumulate=*/true});
    }
  }

  RowRange Piece(Index first) const { return {first, std::min(piece_, patches_ - first)}; }

  Index width_;
  Index patches_;
  Index piece_;
  VisionBlock block_;
  float* x_;
  std::unique_ptr<VisionPass> pass_;
};

Workload TowerBlock(const std::string& model, const TowerShape& shape, Index rows, Index cols) {
  return {"vision/" + model + "/" + std::to_string(rows * cols), [=] {
            const bool full = CurrentSizes() == Sizes::kFull;
            return std::make_unique<BlockRound>(
                full ? shape : Narrowed(shape, 16, 1, shape.spec.head_dim, 16),
                GridShape{1, Shrunk(rows, 4), Shrunk(cols, 4)});
          }};
}

}  // namespace

// A picture of 1024 x 768, and one of 4032 x 3024 as each model sizes it.
std::vector<Workload> VisionWorkloads() {
  return {TowerBlock("k25", K25Tower(), 56, 74), TowerBlock("k25", K25Tower(), 112, 148),
          TowerBlock("k3", K3Tower(), 56, 74), TowerBlock("k3", K3Tower(), 216, 288)};
}

}  // namespace kimi::gpu_check
