#include "engine/planning/chunks.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"
#include "engine/snapshots.h"

namespace kimi {
namespace {

// Nobody waits for a token, so steps are long enough to give each expert dozens of rows. Each also
// reads or sends every expert that is not on the device.
constexpr Index kStepTokens = 2048;
constexpr Index kStepTokensFromAfar = 8192;

}  // namespace

Status CheckCalibrationOptions(const ModelOptions& options) {
  const std::pair<const char*, bool> useless[] = {
      {"context", options.context > 0},
      {"sessions", options.sessions > 0},
      {"cache_tokens", options.cache_tokens > 0},
      {"running_sessions", options.running_sessions > 0},
      {"checkpoint_bytes", options.checkpoint_bytes > 0},
      {"checkpoint_tokens", options.checkpoint_tokens > 0},
      {"vision", options.vision != Vision::kAuto && options.vision != Vision::kOff},
      {"mmproj", !options.mmproj.empty()},
      {"image_tokens", options.image_tokens > 0},
      {"draft", !options.draft.empty()},
  };
  for (const auto& [name, set] : useless) {
    if (!set) continue;
    return InvalidArgument(
        "calibration evaluates chunks of text, each from an empty context, so {} cannot apply; "
        "leave it out",
        name);
  }
  return {};
}

Status SettleChunks(const ModelOptions& options, Plan& plan) {
  const Index chunk = plan.model.chunk_tokens;
  if (chunk > plan.spec().max_context) {
    return InvalidArgument(
        "a chunk of {} tokens is beyond the model's limit of {}; use a shorter one", chunk,
        plan.spec().max_context);
  }
  plan.vision = FailedPrecondition("the model was opened to calibrate");
  plan.reuse_prefixes = false;
  plan.sessions = 1;
  plan.context = chunk;
  plan.checkpoints = plan.checkpoint_tokens = 0;
  if (options.step_tokens == 0) {
    const Index usual =
        plan.hybrid() || plan.on_disk() || plan.paged ? kStepTokensFromAfar : kStepTokens;
    plan.step_tokens = chunk > usual ? usual : std::min(usual / chunk, kRunningSessions) * chunk;
  }
  FitToChunks(plan);
  return {};
}

void FitToChunks(Plan& plan) {
  const Index chunks = std::clamp<Index>(plan.batch_tokens() / plan.context, 1, kRunningSessions);
  plan.running_sessions = chunks;
  plan.cache_pages = chunks * CeilDiv(plan.context, kPageTokens);
  plan.spare_snapshots = std::max<Index>(chunks - SnapshotPool::kOfOneCall, 0);
}

}  // namespace kimi
