#include "backend/cpu/vision.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace kimi::cpu {

Vision::Vision(Team team, Staging& staging, const VisionWork& work)
    : team_(std::move(team)),
      staging_(staging),
      kernels_(team_.fast() ? *team_.kernels().fast_vision : *team_.kernels().exact_vision),
      work_(work),
      grid_(work) {}

Status Vision::Reserve() {
  const VisionSpec& spec = work_.spec;
  const Index patches = work_.grid.patches();
  const Index rows = work_.max_rows;
  const Index cols = std::max({spec.width, spec.attention_width(), spec.patch_values()});
  const Index merged_bytes = StagedRows::MostBytes(rows / kMergedPatches, spec.merged_width());
  const Index part_bytes = KeptHeads::PartBytes(patches, spec.head_dim, team_.fast() ? 2 : 4);
  for (const auto& [buffer, bytes] : {
           std::pair(&heads_, 3 * spec.heads * part_bytes),
           std::pair(&turns_, BytesOf<float>(RoundUp(patches, kBandRows) * spec.head_dim)),
           std::pair(&times_, BytesOf<float>(work_.grid.frames * spec.width)),
           std::pair(&rows_, BytesOf<float>(rows * cols)),
           // StoreHeads() may begin anywhere in a band.
           std::pair(&staged_,
                     std::max(StagedRows::MostBytes(rows + kBandRows, cols), merged_bytes)),
           std::pair(&hidden_, std::max(StagedRows::MostBytes(rows, spec.mlp_width), merged_bytes)),
       }) {
    KIMI_ASSIGN_OR_RETURN(*buffer, team_.Allocate(bytes, "encoding a picture"));
  }
  return team_.Reserve(
      {.kernel_bytes = kVisionScratchBytes, .driver_bytes = BytesOf<float>(spec.width)});
}

void Vision::Prepare() {
  for (Index frame = 0; frame < work_.grid.frames; ++frame) {
    grid_.Time(frame, times_.as<float>() + frame * work_.spec.width);
  }
  team_.ForEachRange(work_.grid.patches(), kBandRows, [&](Index begin, Index end, const Scratch&) {
    for (Index patch = begin; patch < end; ++patch) {
      const Index lane = patch % kBandRows;
      grid_.Turns(patch, turns_.as<float>() + (patch - lane) * work_.spec.head_dim + lane,
                  kBandRows);
    }
  });
}

void Vision::EmbedPatches(const EmbedPatchesArgs& args) {
  staging_.Forget();
  const Index count = args.patches.count;
  const Index values = work_.spec.patch_values();
  const Index width = work_.spec.width;
  auto* rows = rows_.as<float>();
  team_.ForEachRow(count, values + width, [&](Index row, const Scratch& scratch) {
    const Index patch = args.patches.first + row;
    grid_.Cut(args.pixels, patch, rows + row * values);
    grid_.Position(team_.kernels(), args.positions, times_.as<float>(), patch,
                   args.out + row * width, static_cast<float*>(scratch.driver));
  });
  Project(args.projection, Stage({}, rows, {0, count}, values), count, args.out,
          /*accumulate=*/true);
}

void Vision::StoreHeads(const StoreHeadsArgs& args) {
  // Each patch is staged in the lane that it is kept in.
  const RowRange rows{args.patches.first % kBandRows, args.patches.count};
  const Index dim = work_.spec.head_dim;
  ForEachPart(args.qkv, kVisionBlockCols / dim * dim,
              Stage(args.norm, args.x, rows, work_.spec.width), rows,
              [&](const VisionProduct& product) {
                kernels_.store_heads(product, args.patches.first - rows.first, heads());
              });
}

void Vision::AttendPatches(const AttendPatchesArgs& args) {
  staging_.Forget();
  const Index count = args.patches.count;
  const Index width = work_.spec.attention_width();
  auto* mixed = rows_.as<float>();
  ForEachGroup(work_.spec.heads, args.patches, kVisionGroupRows,
               [&](Index head, RowRange queries, const Scratch& scratch) {
                 kernels_.attend(heads(), head, queries,
                                 mixed + (queries.first - args.patches.first) * width,
                                 scratch.kernel);
               });
  Project(args.projection, Stage({}, mixed, {0, count}, width), count, args.out,
          /*accumulate=*/true);
}

void Vision::Mlp(const MlpArgs& args) {
  staging_.Forget();
  const RowRange rows{0, args.rows};
  const StagedRows hidden{hidden_.as<void>(), args.up.weight.rows};
  ForEachPart(args.up, kVisionBlockCols, Stage(args.norm, args.x, rows, args.up.weight.cols), rows,
              [&](const VisionProduct& product) { kernels_.activate(product, args.gelu, hidden); });
  Project(args.down, hidden, args.rows, args.out, args.accumulate);
}

void Vision::Normalize(const NormalizeArgs& args) {
  staging_.Forget();
  const Index width = args.norm.gain.cols;
  team_.ForEachRow(args.rows, width, [&](Index row, const Scratch&) {
    kernels_.normalize(args.norm, args.x + row * width, args.out + row * width);
  });
}

void Vision::MergePatches(const MergePatchesArgs& args) {
  staging_.Forget();
  const Index width = work_.spec.merged_width();
  team_.ForEachRow(args.tokens.count, width, [&](Index row, const Scratch&) {
    grid_.Merge(team_.kernels(), args.x, args.tokens.first + row, args.out + row * width);
  });
}

void Vision::ForEachGroup(Index items, RowRange rows, Index most_rows, GroupBody body) {
  const Index first_band = rows.first / kBandRows;
  const Index rows_end = rows.first + rows.count;
  const Index bands = CeilDiv(rows_end, kBandRows) - first_band;
  // The items' bands are laid end to end, so a range may cover several.
  team_.ForEachRange(items * bands, 1, [&](Index begin, Index end, const Scratch& scratch) {
    while (begin < end) {
      const Index left = std::min(end - begin, bands - begin % bands);
      const Index count = CeilDiv(left, CeilDiv(left, most_rows / kBandRows));
      const Index start = (first_band + begin % bands) * kBandRows;
      const Index first = std::max(start, rows.first);
      body(begin / bands, {first, std::min(start + count * kBandRows, rows_end) - first}, scratch);
      begin += count;
    }
  });
}

void Vision::ForEachPart(const Affine& affine, Index step, const StagedRows& inputs, RowRange rows,
                         absl::FunctionRef<void(const VisionProduct&)> body) {
  const Index outputs = affine.weight.rows;
  ForEachGroup(
      CeilDiv(outputs, step), rows, kVisionGroupRows,
      [&](Index part, RowRange group, const Scratch& scratch) {
        const Index first = part * step;
        body({affine, {first, std::min(step, outputs - first)}, inputs, group, scratch.kernel});
      });
}

StagedRows Vision::Stage(const Normalizer& norm, const float* x, RowRange rows, Index cols) {
  const StagedRows staged{staged_.as<void>(), cols};
  ForEachGroup(1, rows, kBandRows, [&](Index /*item*/, RowRange band, const Scratch& scratch) {
    const Index offset = (band.first - rows.first) * cols;
    const float* input = x + offset;
    if (!norm.gain.empty()) {
      float* normed = rows_.as<float>() + offset;
      for (Index at = 0; at < band.count * cols; at += cols) {
        kernels_.normalize(norm, input + at, normed + at);
      }
      input = normed;
    }
    kernels_.stage(input, band, staged, scratch.kernel);
  });
  return staged;
}

void Vision::Project(const Affine& affine, const StagedRows& inputs, Index rows, float* out,
                     bool accumulate) {
  // With fewer outputs in a part, each thread keeps enough rows to repay copying the weights.
  const Index parts = CeilDiv(2 * team_.threads() * kVisionGroupRows, rows);
  const Index step =
      std::min(RoundUp(CeilDiv(affine.weight.rows, parts), kTileCols), kVisionBlockCols);
  ForEachPart(affine, step, inputs, {0, rows},
              [&](const VisionProduct& product) { kernels_.project(product, out, accumulate); });
}

KeptHeads Vision::heads() const {
  return {heads_.as<void>(), work_.spec.heads, work_.spec.head_dim, work_.grid.patches(),
          turns_.as<float>()};
}

}  // namespace kimi::cpu
