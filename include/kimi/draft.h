// The settings of speculative decoding, for ModelOptions. docs/drafts.md explains them.
#pragma once

#include <cstdint>
#include <string_view>

namespace kimi {

/// As ModelOptions::draft: no draft model, but continuations that are found in the context.
inline constexpr std::string_view kLookupDraft = "lookup";

/// How a draft model chooses its tokens.
enum class DraftSampling : std::int32_t {
  kAuto = 0,           ///< kGreedy.
  kGreedy = 1,         ///< Its likeliest. A seed then gives the tokens that it gives with no draft.
  kProbabilistic = 2,  ///< Drawn at the sampler's temperature. More are accepted when that is high.
};

/// Which drafts are kept. Both rules keep the model's distribution exactly, and they differ only
/// for drafts that were drawn.
enum class DraftVerify : std::int32_t {
  kAuto = 0,      ///< kBlock.
  kStandard = 1,  ///< Each on its own, up to the first that fails.
  kBlock = 2,     ///< All together, which keeps at least as many on average.
};

/// Which of K3's hidden states a draft was trained on. In other models the two are the same.
enum class DraftStream : std::int32_t {
  kAuto = 0,     ///< What its config says, or else what is known of its layout.
  kPrefix = 1,   ///< The sum of the current block of layers.
  kAttnRes = 2,  ///< The mix of all blocks that the next layer reads.
};

}  // namespace kimi
