// How a model will run on a machine.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include "base/numa.h"
#include "engine/experts/hybrid_layout.h"
#include "engine/planning/draft_options.h"
#include "engine/planning/model_sizes.h"
#include "kimi/plan.h"
#include "model/step.h"

namespace kimi {

inline constexpr Index kNoLimit = std::numeric_limits<Index>::max();

// The most tokens in a context or a cache.
inline constexpr Index kMostTokens = std::numeric_limits<std::int32_t>::max() - kPageTokens;

inline constexpr Index kRunningSessions = 64;  // Unless the caller or the memory says otherwise.

struct Placement {
  Device device;
  ExpertPlace experts;
  bool paged = false;  // Whether mapped weights are left to the system to read as they are used.

  bool on_gpu() const { return device == Device::kCuda; }
  bool hybrid() const { return on_gpu() && experts != ExpertPlace::kGpu; }
  bool on_disk() const { return experts == ExpertPlace::kDisk; }
};

// The memory that a plan takes, by what for.
struct Ledger {
  std::vector<PlanItem> items;
  Index ram = 0;
  Index vram = 0;
  Index disk = 0;
  Index reuse = 0;  // More RAM, that is taken only as it is filled.
};

// The caller's options, checked, and with nothing left automatic. Each rank has its own, for its
// portion of the model; all agree on the sizes of the cache and of steps.
struct Plan : Placement {
  ModelSizes model;     // Its spec has the caller's overrides.
  bool rounds = false;  // Whether dense weights are rounded to 8 bits.

  Index gpu = 0;
  std::string gpu_name;
  GpuKernels gpu_kernels = GpuKernels::kAuto;
  AllReduce all_reduce = AllReduce::kAuto;  // Unless GPUs have parts of a layer.
  std::string device_note;
  Precision precision;
  CacheType cache_type;
  InstructionSet instruction_set;
  Index threads;
  Index loading_threads;
  std::vector<NumaNode> nodes;  // Two or more, or none.

  Index sessions;
  Index context;
  Index cache_pages;
  Index step_tokens;
  Index running_sessions;
  bool reuse_prefixes;
  Index checkpoints;
  Index checkpoint_tokens;        // 0 unless there are checkpoints of recurrent state.
  Index spare_snapshots = 0;      // For more sessions than were planned for.
  bool limits_snapshots = false;  // Whether there may be no more than these three make.

  DraftSettings drafts;

  Index gpu_experts = 0;  // In a hybrid, of each layer.
  Index stream_tokens = 0;
  Index expert_cache_bytes = 0;  // With experts on disk.

  Result<VisionPlan> vision = NoTowerInGguf();  // Or why pictures are refused.
  bool limits_pixels = false;  // Whether sessions may hold no more than pixel_bytes().

  bool fits = false;     // If not, the sizes above are the least that the options allow,
  std::string shortage;  // and this says what is lacking, as an error would.
  Index longest_context = 0;
  Ledger ledger;
  std::vector<std::string> notes;

  const ModelSpec& spec() const { return model.spec; }
  const Share& share() const { return model.share; }
  bool recurrent() const { return spec().kda.heads > 0; }
  bool calibrates() const { return model.chunk_tokens > 0; }
  const DenseSizes& dense() const { return rounds ? model.in_8_bits : model.as_stored; }
  Index dense_bits() const { return rounds ? 8 : 16; }
  Index weight_bytes() const { return dense().held() + model.experts; }
  Index experts_on_gpu() const {
    return experts == ExpertPlace::kGpu ? spec().moe.experts : gpu_experts;
  }

  // A pipeline's step is several passes, so that its stages all have work for most of the time.
  Index batch_tokens() const {
    const Index stages = share().grid.stages;
    return stages > 1 ? 2 * stages * step_tokens : step_tokens;
  }

  // The most that a sequence brings to a step with drafts, or to a pass of the draft model.
  Index draft_rows() const { return std::max(1 + spec().most_drafts, spec().draft.block_rows()); }

  StepLimits step_limits() const { return {step_tokens, running_sessions, context, calibrates()}; }

  // What rank 0 keeps of encoded pictures. It holds all that one step of a sequence can cover, and
  // in a split model some more for the other ranks to work on.
  Index encoded_bytes() const {
    constexpr Index kWorthKeeping = Index{256} << 20;
    const Index grids = share().alone() ? 2 : 4;
    return std::max(vision->RowBytes(grids * vision->largest.tokens + batch_tokens()),
                    std::min(vision->RowBytes(context), kWorthKeeping));
  }

  // Sessions hold the pixels of their pictures, for when their rows must be computed again. These
  // are those of contexts full of video.
  Index pixel_bytes() const {
    return sessions * context * vision->media.chunk_frames * kMergedPatches *
           vision->spec.patch_values();
  }

  HybridLayout hybrid_layout() const {
    return {spec().moe,  spec().RoutedSize(), step_tokens, model.expert_slots,
            gpu_experts, stream_tokens,       calibrates()};
  }
};

}  // namespace kimi
