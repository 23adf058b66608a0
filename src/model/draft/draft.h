#pragma once

#include <memory>
#include <span>
#include <vector>

#include "checkpoint/model_weights.h"
#include "model/draft/attention.h"
#include "model/draft/context.h"
#include "model/draft/heads.h"
#include "model/share.h"

namespace kimi {

// A block is the anchor, which is a sequence's newest token, and then masks.
struct DraftBlock {
  TokenId anchor;
  Index position;                       // The anchor's. All earlier ones are in the context.
  std::span<const std::int32_t> pages;  // Covering the block too, whose rows are scratch.
};

struct DraftPass {
  std::span<const DraftBlock> blocks;
  Index rows;    // Of each. All together are at most Draft::MostRows().
  Index drafts;  // How many of those that the rows give are wanted.
};

// A DSpark or DFlash model: it guesses a block of tokens in one pass, in which each row attends to
// the target's hidden states and to the block. All that it is constructed with must outlive it.
//
// In a split model each rank of the last stage has one, whole or in part, and all run each pass.
class Draft {
 public:
  // `weights` are the rank's, with the draft's among them.
  Draft(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
        const DraftTables& tables, const Share& share = {});

  // Without their memory; none unless the rank has the draft.
  static std::vector<CacheLayer> CacheLayers(const DraftSpec& spec);
  static Index MostRows(const StepLimits& limits) { return std::min(limits.rows, Head::kRows); }

  // Follows the backend's Reserve().
  Status Reserve(const StepLimits& limits);
  static Result<Index> ReservedBytes(const ModelSpec& spec, const StepLimits& limits,
                                     const Share& share);

  void Connect(Communicator& communicator);

  DraftContext& context() { return context_; }

  // Leaves heads() ready to choose.
  Status Forward(const DraftPass& pass, std::span<const CacheLayer> cache);
  DraftHeads& heads() { return heads_; }

 private:
  void Describe(const DraftPass& pass);
  void Embed(const DraftPass& pass);
  void RunLayer(Index layer, const CacheLayer& cache);

  Backend& backend_;
  const DraftSpec& spec_;
  Index width_;
  const DraftWeights& weights_;
  const DraftTables& tables_;
  Partners stage_;     // For the head,
  Partners partners_;  // and for the layers, which is alone if they are whole.
  std::unique_ptr<DraftAttention> attention_;
  DraftContext context_;
  DraftHeads heads_;

  Column<std::int32_t> embedding_rows_;  // Which row of `embeddings_` each begins as.
  Column<std::int32_t> positions_;
  Column<std::int32_t> first_positions_;  // Of the window.
  Column<std::int32_t> last_positions_;   // Of the block.
  Column<std::int32_t> table_starts_;
  Column<std::int32_t> outputs_;  // The rows that give drafts, in the order that the heads want.
  Column<std::int32_t> pages_;
  std::vector<float> host_embeddings_;  // The mask's, and then each anchor's.
  Buffer embeddings_;
  Buffer residual_;
  Buffer input_;
};

}  // namespace kimi
