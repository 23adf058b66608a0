// A tiny draft model with random BF16 weights, for a TinyK2() or TinyK3().
#pragma once

#include <cstdint>
#include <vector>

#include "support/tiny_model.h"

namespace kimi::test {

enum class DraftLayout : std::uint8_t {
  kMla,       // TorchSpec's, with a norm for each tap.
  kDFlash,    // SpecForge's GQA, with neither a Markov nor a confidence head.
  kWindowed,  // speculators' GQA: causal, with a window, an embedding and a smaller vocabulary.
};

struct TinyDraftOptions {
  DraftLayout layout = DraftLayout::kMla;
  std::vector<std::int64_t> taps = {0, 1};
  std::int64_t drafts = 4;
  std::int64_t heads = 2;  // With GQA, of keys; each has two of queries.
  std::int64_t head_dim = 8;
  std::int64_t window = 9;
  std::uint32_t seed = 1;
};

// With kWindowed, its token i is the target's 2 * i + 1.
SafetensorsModel TinyDraft(const TinyOptions& target, const TinyDraftOptions& options = {});

}  // namespace kimi::test
