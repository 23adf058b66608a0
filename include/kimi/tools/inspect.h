// Describes a checkpoint from its headers, without reading its weights.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "kimi/common.h"
#include "kimi/result.h"

namespace kimi::tools {

/// The weights of one part of the model that share one format.
struct WeightGroup {
  std::string part;      ///< Such as "attention" or "routed experts".
  std::string encoding;  ///< Such as "BF16", "NVFP4", "CUBIC3" or "Q6_K".
  std::uint64_t parameters = 0;
  std::uint64_t bytes = 0;  ///< With scales and curves, but for the few that serve a whole matrix.
  /// Scales that are stored apart, such as "E4M3 per 16", "F32 per 128x128" or "F32 per row". Empty
  /// for floats and for GGUF's types, whose blocks hold their own.
  std::string scales;

  double bits_per_weight() const {
    return parameters == 0 ? 0 : 8 * static_cast<double>(bytes) / static_cast<double>(parameters);
  }
};

struct YarnSettings {
  double factor = 1;
  std::uint64_t original_context = 0;
  double beta_fast = 0;
  double beta_slow = 0;
};

struct CheckpointReport {
  std::string name;
  std::string container;     ///< "safetensors" or "gguf".
  std::string architecture;  ///< As the checkpoint names it.
  std::uint64_t files = 0;
  std::uint64_t tensors = 0;  ///< Every tensor in the files, whether text inference uses it or not.
  std::uint64_t bytes = 0;    ///< The data of those tensors.

  std::uint64_t parameters = 0;         ///< Of the language model.
  std::uint64_t active_parameters = 0;  ///< Those that one token reads, without the embedding.
  std::uint64_t layers = 0;
  std::uint64_t kda_layers = 0;     ///< Those that are recurrent; the others have latent attention.
  std::uint64_t sparse_layers = 0;  ///< Those in which a token attends to
  std::uint64_t sparse_positions = 0;  ///< at most this many positions.
  std::uint64_t hidden_size = 0;
  std::uint64_t heads = 0;
  std::uint64_t experts = 0;
  std::uint64_t experts_per_token = 0;
  std::uint64_t vocab_size = 0;
  std::uint64_t max_context = 0;
  bool has_rope = false;  ///< Without rotary embeddings, YaRN cannot be turned on.
  std::optional<YarnSettings> yarn;
  bool has_tokenizer = false;
  std::uint64_t vision_parameters = 0;  ///< Of its own tower or the mmproj beside it; 0 for none.

  std::vector<WeightGroup> weights;
  std::vector<std::string> notes;  ///< What had to be assumed.
};

/// `path` is as for Model::Open(), and a checkpoint that it would refuse fails the same way here.
KIMI_API Result<CheckpointReport> Inspect(const std::filesystem::path& path);

}  // namespace kimi::tools
