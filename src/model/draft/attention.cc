#include "model/draft/attention.h"

#include "base/status.h"
#include "model/mla.h"
#include "model/rope.h"

namespace kimi {
namespace {

class LatentAttention final : public DraftAttention {
 public:
  LatentAttention(Backend& backend, const DraftSpec& spec)
      : no_tally_(backend), mla_(backend, spec, no_tally_) {}

  Status Reserve(Index context_rows, Index block_rows) override {
    return mla_.Reserve({.rows = block_rows}, context_rows);
  }

  void Remember(const DraftLayerWeights& weights, const BatchRows& batch, const CacheLayer& cache,
                const float* x) override {
    mla_.Remember(weights.mla, batch, cache, x);
  }

  LinearArgs Attend(const DraftLayerWeights& weights, const BatchRows& batch, const Sight& sight,
                    const CacheLayer& cache, const float* x) override {
    mla_.Project(weights.mla, batch, cache, x);
    return {weights.mla.output, mla_.Attend(weights.mla, sight.batch, cache), batch.rows};
  }

 private:
  Tally no_tally_;
  Mla mla_;
};

class GroupedAttention final : public DraftAttention {
 public:
  GroupedAttention(Backend& backend, const DraftSpec& spec)
      : backend_(backend),
        spec_(spec.gqa),
        epsilon_(spec.norm_epsilon),
        rope_(ComputeRope({.rope_dim = spec_.head_dim, .rope = spec_.rope}, spec.rope_gain)) {}

  Status Reserve(Index context_rows, Index block_rows) override {
    const auto floats = [&](Index count) {
      return backend_.Allocate(BytesOf<float>(count), "the draft's activations");
    };
    const Index rows = std::max(context_rows, block_rows);
    KIMI_ASSIGN_OR_RETURN(keys_, floats(rows * spec_.key_width()));
    KIMI_ASSIGN_OR_RETURN(values_, floats(rows * spec_.key_width()));
    KIMI_ASSIGN_OR_RETURN(queries_, floats(block_rows * spec_.width()));
    KIMI_ASSIGN_OR_RETURN(outputs_, floats(block_rows * spec_.width()));
    const Index pairs = std::ssize(rope_.frequencies);
    KIMI_ASSIGN_OR_RETURN(frequencies_, floats(pairs));
    backend_.Upload(frequencies_.as<void>(), rope_.frequencies.data(), BytesOf<float>(pairs));
    return {};
  }

  void Remember(const DraftLayerWeights& weights, const BatchRows& batch, const CacheLayer& cache,
                const float* x) override {
    GqaSpec without_queries = spec_;
    without_queries.heads = 0;
    Append(without_queries, weights.gqa, batch, cache, x);
  }

  LinearArgs Attend(const DraftLayerWeights& weights, const BatchRows& batch, const Sight& sight,
                    const CacheLayer& cache, const float* x) override {
    backend_.Linear({weights.gqa.query, x, batch.rows, queries_.as<float>()});
    Append(spec_, weights.gqa, batch, cache, x);
    backend_.GqaAttend({spec_, sight.batch, sight.first_positions, queries_.as<float>(),
                        outputs_.as<float>(), cache});
    return {weights.gqa.output, outputs_.as<float>(), batch.rows};
  }

 private:
  void Append(const GqaSpec& spec, const GqaWeights& weights, const BatchRows& batch,
              const CacheLayer& cache, const float* x) {
    backend_.Linear({weights.key, x, batch.rows, keys_.as<float>()});
    backend_.Linear({weights.value, x, batch.rows, values_.as<float>()});
    backend_.GqaAppend({spec, batch, Rotation{frequencies_.as<float>(), rope_.magnitude},
                        weights.query_norm, weights.key_norm, epsilon_, queries_.as<float>(),
                        keys_.as<float>(), values_.as<float>(), cache});
  }

  Backend& backend_;
  GqaSpec spec_;
  float epsilon_;
  RopeConstants rope_;
  Buffer frequencies_;
  Buffer queries_;
  Buffer keys_;
  Buffer values_;
  Buffer outputs_;
};

}  // namespace

std::unique_ptr<DraftAttention> DraftAttention::Create(Backend& backend, const DraftSpec& spec) {
  if (spec.mla.heads > 0) return std::make_unique<LatentAttention>(backend, spec);
  return std::make_unique<GroupedAttention>(backend, spec);
}

CacheLayer DraftAttention::CacheLayerOf(const DraftSpec& spec) {
  if (spec.mla.heads == 0) return {nullptr, spec.cache_type, 2 * spec.gqa.key_width()};
  return {nullptr, spec.cache_type, Mla::CacheWidth(spec.mla), spec.mla.rope_dim};
}

}  // namespace kimi
