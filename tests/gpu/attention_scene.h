// One attention layer and some sequences, on the GPU and on the host.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/attention_oracle.h"
#include "gpu/host_matrix.h"
#include "gpu/rig.h"

namespace kimi::gpu_check {

MlaSpec Mla(Index heads, Index latent, Index nope, Index rope, Index value);
inline MlaSpec K2Mla(Index heads) { return Mla(heads, 512, 128, 64, 128); }

// A model that needs next to no memory but for its attention.
ModelSpec SpecAround(const MlaSpec& mla);

// A sequence's part in a step.
struct Extent {
  Index past;
  Index rows;
};
using Extents = std::vector<Extent>;

struct SceneOptions {
  Precision precision = Precision::kFast;
  CacheType cache = CacheType::kBf16;
  Encoding encoding = Encoding::kBf16;
  bool transposed_keys = false;  // As in most GGUF files.
  bool transposed_values = false;
  float sharpness = 1;   // Multiplies the softmax's scale.
  float magnitude = 1;   // Multiplies the cache, and divides the queries.
  Index first_page = 0;  // Those before it are allocated and never touched.

  // Puts BF16 weights, queries and the cache on so coarse a grid that their first products are
  // exact in any order. The absorbed query, or the keys and values, then round just as the oracle's
  // do.
  bool coarse = false;

  bool portable = false;  // Forces that tier.
  cuda::DecodeTuning tuning = UsualOptions().tuning.decode;
};

// Pages are shuffled, and what no sequence has reached in them is poisoned.
class AttentionScene {
 public:
  // Sequences can grow to `extents`, where they stand at first unless `start` says otherwise.
  AttentionScene(const MlaSpec& spec, const Extents& extents, const SceneOptions& options = {},
                 const Extents& start = {});

  Rig& rig() { return rig_; }
  const void* cache() const { return args_.cache.data; }
  const MlaAttendArgs& args() const { return args_; }

  // Draws queries for a step, and the cache up to its last row. No argument changes but the rows.
  void MoveTo(const Extents& extents);

  // Replaces a cache row of the first sequence on the GPU alone.
  void Overwrite(Index position, const std::vector<float>& values);

  // Queues attention, or a layer's two operations in a row, which replace the step's own tokens.
  void Attend() { rig_->MlaAttend(args_); }
  void AppendAndAttend();

  std::vector<float> Download();

  // Expects what was queued to be right.
  void Verify();

  // The queries and then each sequence's cache, as Verify() last found them.
  std::vector<float> Inputs() const;

 private:
  struct Sequence {
    Index table_start;
    std::vector<float> cache;  // [tokens so far, latent + rope]
  };

  std::vector<float> Adjusted(std::vector<float> values, float factor) const;
  void PlaceWeights();
  void Grow(Sequence& sequence, Index tokens);
  std::uint8_t* DeviceRow(const Sequence& sequence, Index position) const;
  void ReadAppended();
  AttentionForm FormOf(const Extent& extent) const;

  MlaSpec spec_;
  SceneOptions options_;
  Index max_rows_;
  Random random_;
  Rig rig_;

  HostMatrix both_;
  HostMatrix keys_;
  std::optional<HostMatrix> values_;
  HeadMatrices key_up_;
  HeadMatrices value_up_;
  std::vector<Sequence> sequences_;
  std::vector<std::int32_t> pages_;
  Extents extents_;
  std::vector<float> queries_;

  std::int32_t* positions_;
  std::int32_t* table_starts_;
  MlaAppendArgs append_{};
  MlaAttendArgs args_{};
  bool appended_ = false;
};

}  // namespace kimi::gpu_check
