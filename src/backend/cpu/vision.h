#pragma once

#include <absl/functional/function_ref.h>

#include "backend/cpu/patch_grid.h"
#include "backend/cpu/staging.h"
#include "backend/cpu/team.h"
#include "backend/cpu/vision_kernels.h"

namespace kimi::cpu {

// Has scratch memory of its own, so it needs nothing that the backend reserves for a decoder.
class Vision final : public VisionPass {
 public:
  // `staging` is the decoder's, whose input any operation here may overwrite.
  Vision(Team team, Staging& staging, const VisionWork& work);

  Status Reserve();
  Index allocated_bytes() const { return team_.allocated_bytes(); }

  // Fills the tables. Once, after Reserve().
  void Prepare();

  void EmbedPatches(const EmbedPatchesArgs& args) override;
  void StoreHeads(const StoreHeadsArgs& args) override;
  void AttendPatches(const AttendPatchesArgs& args) override;
  void Mlp(const MlpArgs& args) override;
  void Normalize(const NormalizeArgs& args) override;
  void MergePatches(const MergePatchesArgs& args) override;

 private:
  using GroupBody = absl::FunctionRef<void(Index item, RowRange group, const Scratch&)>;

  // For each of `items`, cuts `rows` between bands into groups of at most `most_rows`.
  void ForEachGroup(Index items, RowRange rows, Index most_rows, GroupBody body);

  // Cuts a product into parts of `step` outputs.
  void ForEachPart(const Affine& affine, Index step, const StagedRows& inputs, RowRange rows,
                   absl::FunctionRef<void(const VisionProduct&)> body);

  // Makes norm(x) these rows of the next product's inputs.
  StagedRows Stage(const Normalizer& norm, const float* x, RowRange rows, Index cols);

  void Project(const Affine& affine, const StagedRows& inputs, Index rows, float* out,
               bool accumulate);

  KeptHeads heads() const;

  Team team_;
  Staging& staging_;
  const VisionKernels& kernels_;
  VisionWork work_;
  PatchGrid grid_;

  // For the whole grid.
  Buffer heads_;
  Buffer turns_;
  Buffer times_;

  // For one operation.
  Buffer rows_;  // Floats, on their way to being staged.
  Buffer staged_;
  Buffer hidden_;
};

}  // namespace kimi::cpu
