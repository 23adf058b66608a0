// Whether and how a model would run on a machine, from its headers alone.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kimi/common.h"
#include "kimi/device.h"
#include "kimi/model.h"
#include "kimi/result.h"

namespace kimi {

/// In bytes a second.
struct Bandwidths {
  double ram = 0;
  double vram = 0;
  double disk = 0;
};

/// The machine to plan for. What is unset is this machine's, as far as it is free now.
struct Hardware {
  std::optional<std::uint64_t> ram_bytes;
  std::optional<std::vector<std::uint64_t>> vram_bytes;  ///< Of each GPU. Empty: there is none.
  Bandwidths bandwidths;     ///< Only for the estimate. 0: what is usual for such a machine.
  std::size_t machines = 0;  ///< How many such machines share the ranks equally. 0: 1.
};

/// What one thing, such as "routed experts" or "attention cache", takes in each tier.
struct PlanItem {
  std::string name;
  std::uint64_t ram_bytes = 0;
  std::uint64_t vram_bytes = 0;
  std::uint64_t disk_bytes = 0;
};

struct ModelPlan {
  /// If not, the rest describes the least that the model would need,
  bool fits = false;
  std::string advice;  ///< and these sentences say what is short, and what would fit.

  Device device = Device::kAuto;
  std::size_t gpu = 0;                       ///< With kCuda, its number.
  ExpertPlace experts = ExpertPlace::kAuto;  ///< If ranks differ, the slowest place of any.
  std::size_t gpu_experts = 0;               ///< Of each layer's, the most that the GPU holds.

  std::size_t tensor_parallel = 0;  ///< Both are 1 unless the model is split.
  std::size_t pipeline_parallel = 0;
  bool expert_parallel = false;
  std::size_t collectives = 0;  ///< The exchanges among ranks that a decoded token waits for.

  std::size_t context = 0;
  std::size_t longest_context = 0;  ///< That fits with this placement, for each of the sessions.
  std::size_t sessions = 0;
  std::size_t cache_tokens = 0;
  std::size_t step_tokens = 0;
  std::size_t image_tokens = 0;  ///< As in ModelInfo: 0 if the model would read no pictures.

  std::vector<PlanItem> items;
  std::uint64_t ram_bytes = 0;   ///< The sums of the items: the peak when every context is full,
  std::uint64_t vram_bytes = 0;  ///< and what is read from the files as it is needed.
  std::uint64_t disk_bytes = 0;

  /// Those are of all ranks together. These are the most that one of them takes.
  std::uint64_t rank_ram_bytes = 0;
  std::uint64_t rank_vram_bytes = 0;

  /// More RAM that is taken only as prefixes, checkpoints and further sessions come to fill it.
  std::uint64_t reuse_bytes = 0;

  /// An estimate: the tokens a second that `bandwidths` allow one session with a short context, if
  /// all experts are chosen equally often. 0 unless the model fits.
  double estimated_tokens_per_second = 0;
  Bandwidths bandwidths;

  std::vector<std::string> notes;  ///< Sentences about what was assumed, reduced or passed over.
};

/// What Model::Open() would do with the same arguments. Reads no weights, so the files may still be
/// hollow. A model that does not fit is no error; bad options and damaged headers are.
KIMI_API Result<ModelPlan> PlanModel(const std::filesystem::path& path,
                                     const ModelOptions& options = {},
                                     const Hardware& hardware = {});

}  // namespace kimi
