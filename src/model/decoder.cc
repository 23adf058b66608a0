#include "model/decoder.h"

#include <algorithm>

#include "backend/counting_backend.h"
#include "base/errors.h"

namespace kimi {
namespace {

// Rows of logits computed at a time. A whole step of them would take 335 MB.
constexpr Index kHeadRows = 64;

}  // namespace

Decoder::Decoder(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
                 ExpertRunner& experts)
    : backend_(backend),
      spec_(spec),
      weights_(weights),
      residual_(backend, spec),
      mla_(backend, spec),
      kda_(backend, spec),
      moe_(backend, spec, experts) {}

std::vector<CacheLayer> Decoder::CacheLayers(const ModelSpec& spec, CacheType type) {
  const CacheLayer latents{nullptr, type, Mla::CacheWidth(spec.mla), spec.mla.rope_dim};
  const CacheLayer index_keys{nullptr, type, spec.indexer.head_dim};
  std::vector<CacheLayer> layers;
  for (const LayerSpec& layer : spec.layers) {
    if (layer.mixer != Mixer::kKda) layers.push_back(latents);
    if (layer.mixer == Mixer::kSparseMla) layers.push_back(index_keys);
  }
  return layers;
}

Index Decoder::StateBytes(const ModelSpec& spec) {
  return BytesOf<float>(spec.CountLayers(Mixer::kKda) * Kda::StateSize(spec.kda));
}

Status Decoder::Reserve(const StepLimits& limits) {
  ModelSpec as_used = spec_;
  as_used.max_context = limits.context;
  KIMI_RETURN_IF_ERROR(backend_.Reserve(as_used, limits.rows));
  KIMI_RETURN_IF_ERROR(inputs_.Reserve(backend_, limits));
  KIMI_RETURN_IF_ERROR(residual_.Reserve(limits.rows));
  KIMI_RETURN_IF_ERROR(mla_.Reserve(limits));
  KIMI_RETURN_IF_ERROR(kda_.Reserve(limits.rows));
  KIMI_RETURN_IF_ERROR(moe_.Reserve(limits.rows));
  KIMI_ASSIGN_OR_RETURN(logits_,
                        backend_.Allocate(BytesOf<float>(kHeadRows * spec_.vocab_size), "logits"));
  KIMI_ASSIGN_OR_RETURN(best_tokens_,
                        backend_.Allocate(BytesOf<TokenId>(limits.sequences), "tokens"));
  return backend_.Fence();
}

Result<Index> Decoder::ReservedBytes(const ModelSpec& spec, const StepLimits& limits) {
  CountingBackend backend;
  const ModelWeights weights;
  KIMI_RETURN_IF_ERROR(Decoder(backend, spec, weights, backend).Reserve(limits));
  return backend.allocated_bytes();
}

Status Decoder::Forward(std::span<const StepSequence> step, std::span<const CacheLayer> cache,
                        TokenId* best, absl::FunctionRef<bool()> give_up) {
  inputs_.Upload(backend_, step);
  residual_.Embed(weights_.embedding, inputs_.tokens(), inputs_.batch().rows);
  if (Status layers = RunLayers(cache, give_up); !layers.ok()) {
    KIMI_RETURN_IF_ERROR(backend_.Fence());
    return layers;
  }
  Head(step);
  backend_.Download(best, best_tokens_.as<void>(), BytesOf<TokenId>(std::ssize(step)));
  return backend_.Fence();
}

Status Decoder::RunLayers(std::span<const CacheLayer> cache, absl::FunctionRef<bool()> give_up) {
  const Index last_layer = std::ssize(spec_.layers) - 1;
  Memory memory{cache.data()};
  for (Index layer = 0; layer <= last_layer; ++layer) {
    backend_.Pace();
    if (give_up()) return Cancelled("the evaluation was cancelled");
    Attend(layer, memory);
    if (layer < last_layer) KIMI_RETURN_IF_ERROR(FeedForward(layer));
  }

  // Nothing after the last attention is remembered, so only the rows that need logits go on.
  residual_.Keep(inputs_.outputs(), inputs_.output_rows());
  return FeedForward(last_layer);
}

void Decoder::Attend(Index layer, Memory& memory) {
  const LayerWeights& weights = weights_.layers[layer];
  const Mixer mixer = spec_.layers[layer].mixer;
  const float* x = residual_.Read(weights.attention_scorer, weights.attention_norm);
  if (mixer == Mixer::kKda) {
    const float* heads = kda_.Forward(weights.kda, inputs_, memory.state_offset, x);
    memory.state_offset += Kda::StateSize(spec_.kda);
    residual_.AddAttention(layer, weights.kda.output, heads);
  } else {
    const CacheLayer& latents = *memory.cache++;
    const CacheLayer* index_keys = mixer == Mixer::kSparseMla ? memory.cache++ : nullptr;
    const float* heads = mla_.Forward(weights.attention, inputs_, latents, index_keys, x);
    residual_.AddAttention(layer, weights.attention.output, heads);
  }
}

Status Decoder::FeedForward(Index layer) {
  const LayerWeights& weights = weights_.layers[layer];
  const float* x = residual_.Read(weights.ffn_scorer, weights.ffn_norm);
  if (spec_.layers[layer].moe) {
    return moe_.Forward(weights_.layers, layer, x, residual_.rows(), residual_.sum());
  }
  backend_.Ffn({weights.dense, x, residual_.rows(), residual_.sum(), spec_.activation});
  return {};
}

void Decoder::Head(std::span<const StepSequence> step) {
  const Index vocab = spec_.vocab_size;
  const float* x = residual_.Read(weights_.final_scorer, weights_.final_norm);
  auto* best = best_tokens_.as<TokenId>();
  Index row = 0;
  for (const StepSequence& sequence : step) {
    for (Index i = 0; i < sequence.logit_rows; ++i, ++row) {
      if (row % kHeadRows == 0) {
        backend_.Linear({weights_.head, x + row * spec_.hidden_size,
                         std::min(kHeadRows, residual_.rows() - row), logits_.as<float>()});
      }
      if (sequence.host_logits == nullptr) continue;
      backend_.Download(sequence.host_logits + i * vocab, HeadRow(row), BytesOf<float>(vocab));
    }
    backend_.Download(sequence.last_logits, HeadRow(row - 1), BytesOf<float>(vocab));
    backend_.BestToken({sequence.last_logits, vocab, best++});
  }
}

const float* Decoder::HeadRow(Index row) const {
  return logits_.as<float>() + row % kHeadRows * spec_.vocab_size;
}

}  // namespace kimi
