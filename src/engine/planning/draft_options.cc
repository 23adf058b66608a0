#include "engine/planning/draft_options.h"

#include <algorithm>

#include "base/errors.h"
#include "engine/planning/settings.h"

namespace kimi {
namespace {

constexpr Index kLookupDrafts = 7;

// The first that is set of the options that only a draft model has a use for, or null.
const char* OptionOfModels(const ModelOptions& options) {
  if (options.draft_sampling == DraftSampling::kProbabilistic)
    return "probabilistic draft_sampling";
  if (options.draft_kv_cache != CacheType::kAuto) return "draft_kv_cache";
  return options.draft_stream != DraftStream::kAuto ? "draft_stream" : nullptr;
}

Status Check(const ModelOptions& options) {
  KIMI_RETURN_IF_ERROR(
      CheckEnum("draft_sampling", options.draft_sampling, DraftSampling::kProbabilistic));
  KIMI_RETURN_IF_ERROR(CheckEnum("draft_verify", options.draft_verify, DraftVerify::kBlock));
  KIMI_RETURN_IF_ERROR(CheckEnum("draft_kv_cache", options.draft_kv_cache, CacheType::kFp8));
  KIMI_RETURN_IF_ERROR(CheckEnum("draft_stream", options.draft_stream, DraftStream::kAttnRes));
  if (options.draft_tokens > kMostDrafts) {
    return InvalidArgument("draft_tokens is {}, but can be at most {}", options.draft_tokens,
                           kMostDrafts);
  }
  if (options.draft.empty()) {
    const char* set = options.draft_tokens > 0                         ? "draft_tokens"
                      : options.draft_sampling != DraftSampling::kAuto ? "draft_sampling"
                      : options.draft_verify != DraftVerify::kAuto     ? "draft_verify"
                                                                       : OptionOfModels(options);
    if (set != nullptr) {
      return InvalidArgument("{} is chosen, but no draft; set draft to a draft model or `{}`", set,
                             kLookupDraft);
    }
  } else if (options.draft.native() == kLookupDraft && OptionOfModels(options) != nullptr) {
    return InvalidArgument("{} needs a draft model, and `{}` has none", OptionOfModels(options),
                           kLookupDraft);
  }
  return {};
}

}  // namespace

Status AddDraft(const ModelOptions& options, Checkpoint& checkpoint) {
  KIMI_RETURN_IF_ERROR(Check(options));
  if (options.draft.empty()) return {};
  ModelSpec& spec = checkpoint.spec;
  const auto asked = static_cast<Index>(options.draft_tokens);
  if (options.draft.native() == kLookupDraft) {
    spec.most_drafts = asked > 0 ? asked : kLookupDrafts;
    return {};
  }

  KIMI_ASSIGN_OR_RETURN(DraftModel model,
                        OpenDraftModel(options.draft, spec, checkpoint.weights.embedding));
  std::ranges::move(std::exchange(model.files, {}), std::back_inserter(checkpoint.files));
  std::ranges::move(std::exchange(model.notes, {}), std::back_inserter(checkpoint.notes));
  DraftSpec& draft = spec.draft = std::exchange(model.spec, {});
  checkpoint.draft = std::move(model);

  // Each row of a block depends on its length, so fewer drafts do not shorten it.
  spec.most_drafts = asked > 0 ? asked : draft.block;
  if (asked > draft.block) {
    checkpoint.notes.push_back(
        fmt::format("The draft was trained for {} tokens, not {}, so fewer may be accepted.",
                    draft.block, asked));
    draft.block = asked;
  }
  draft.cache_type = CacheTypeOr(options.draft_kv_cache, PrecisionOf(options));
  if (options.draft_stream != DraftStream::kAuto) {
    draft.taps_mixed = options.draft_stream == DraftStream::kAttnRes;
  }
  return {};
}

DraftSettings DraftSettings::Of(const ModelOptions& options) {
  if (options.draft.empty()) return {};
  return {.fixed = options.draft_tokens > 0,
          .sampling = std::max(options.draft_sampling, DraftSampling::kGreedy),
          .rule = options.draft_verify == DraftVerify::kAuto ? DraftVerify::kBlock
                                                             : options.draft_verify};
}

}  // namespace kimi
