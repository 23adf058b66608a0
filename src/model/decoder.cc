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
                 ExpertRunner& experts, const Share& share)
    : backend_(backend),
      spec_(spec),
      weights_(weights),
      partners_(share),
      residual_(backend, spec, partners_),
      mla_(backend, spec),
      kda_(backend, spec),
      moe_(backend, spec, experts, partners_) {}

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
  const Share& share = partners_.share();
  if (!share.grid.last_stage()) return backend_.Fence();

  if (share.cuts_head) {
    const Index own = spec_.vocab_size / share.grid.width;
    KIMI_ASSIGN_OR_RETURN(own_logits_,
                          backend_.Allocate(BytesOf<float>(kHeadRows * own), "logits"));
  }
  KIMI_ASSIGN_OR_RETURN(logits_,
                        backend_.Allocate(BytesOf<float>(kHeadRows * spec_.vocab_size), "logits"));
  KIMI_ASSIGN_OR_RETURN(best_tokens_,
                        backend_.Allocate(BytesOf<TokenId>(limits.sequences), "tokens"));
  return backend_.Fence();
}

Result<Index> Decoder::ReservedBytes(const ModelSpec& spec, const StepLimits& limits,
                                     const Share& share) {
  CountingBackend backend;
  const ModelWeights weights;
  KIMI_RETURN_IF_ERROR(Decoder(backend, spec, weights, backend, share).Reserve(limits));
  return backend.allocated_bytes();
}

Status Decoder::Forward(std::span<const StepSequence> step, std::span<const CacheLayer> cache,
                        TokenId* best, absl::FunctionRef<bool()> give_up) {
  const Grid& grid = partners_.share().grid;
  inputs_.Upload(backend_, step);
  if (grid.first_stage()) {
    Embed(step);
  } else {
    residual_.Receive(inputs_.batch().rows);
  }
  Status setback;
  if (Status layers = RunLayers(cache, give_up, setback); !layers.ok()) {
    KIMI_RETURN_IF_ERROR(backend_.Fence());
    return layers;
  }
  if (grid.last_stage()) {
    Head(step);
    backend_.Download(best, best_tokens_.as<void>(), BytesOf<TokenId>(std::ssize(step)));
  } else {
    residual_.Send();
  }
  KIMI_RETURN_IF_ERROR(backend_.Fence());
  KIMI_RETURN_IF_ERROR(partners_.status());
  return setback;
}

void Decoder::Embed(std::span<const StepSequence> step) {
  const Index width = spec_.hidden_size;
  residual_.Embed(weights_.embedding, inputs_.tokens(), inputs_.batch().rows);
  float* out = residual_.sum().data;
  for (const StepSequence& sequence : step) {
    const Index first = sequence.first_position;
    const Index count = std::ssize(sequence.tokens);
    for (const auto& [position, values] : sequence.embedded) {
      const Index begin = std::max(position, first);
      const Index end = std::min(position + std::ssize(values) / width, first + count);
      if (begin >= end) continue;
      backend_.Upload(out + (begin - first) * width, &values[(begin - position) * width],
                      BytesOf<float>((end - begin) * width));
    }
    out += count * width;
  }
}

Status Decoder::RunLayers(std::span<const CacheLayer> cache, absl::FunctionRef<bool()> give_up,
                          Status& setback) {
  const Share& share = partners_.share();
  const Index layers = std::ssize(spec_.layers);
  Memory memory{cache.data()};
  for (Index layer = 0; layer < layers; ++layer) {
    backend_.Pace();
    if (give_up()) return Cancelled("the evaluation was cancelled");
    KIMI_RETURN_IF_ERROR(partners_.status());
    Attend(layer, memory);

    // Nothing after the last attention is remembered, so only the rows that need logits go on.
    if (layer + 1 == layers && share.grid.last_stage()) {
      residual_.Keep(inputs_.outputs(), inputs_.output_rows());
    }
    if (Status status = FeedForward(layer); !status.ok()) {
      if (share.alone()) return status;
      if (setback.ok()) setback = std::move(status);
    }
  }
  return {};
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
  const Block sum = residual_.sum();
  if (spec_.layers[layer].moe) return moe_.Forward(weights_.layers, layer, x, sum);
  partners_.BeginSum(sum);
  backend_.Ffn({weights.dense, x, sum.rows, sum.data, spec_.activation});
  partners_.Sum(sum);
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
        ComputeLogits(x + row * spec_.hidden_size, std::min(kHeadRows, residual_.rows() - row));
      }
      if (sequence.host_logits == nullptr) continue;
      backend_.Download(sequence.host_logits + i * vocab, HeadRow(row), BytesOf<float>(vocab));
    }
    backend_.Download(sequence.last_logits, HeadRow(row - 1), BytesOf<float>(vocab));
    backend_.BestToken({sequence.last_logits, vocab, best++});
  }
}

void Decoder::ComputeLogits(const float* x, Index rows) {
  if (!partners_.share().cuts_head) {
    return backend_.Linear({weights_.head, x, rows, logits_.as<float>()});
  }
  const Block own{own_logits_.as<float>(), rows, weights_.head.rows};
  backend_.Linear({weights_.head, x, rows, own.data});
  partners_.communicator().Join({own, logits_.as<float>()});

  // A copy ends the stretch that a backend may capture, and rank 0 may be about to make one. All
  // ranks must capture alike, so each makes an empty one.
  backend_.Download(logits_.as<void>(), own.data, 0);
}

const float* Decoder::HeadRow(Index row) const {
  return logits_.as<float>() + row % kHeadRows * spec_.vocab_size;
}

}  // namespace kimi
