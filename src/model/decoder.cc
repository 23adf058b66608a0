#include "model/decoder.h"

#include <algorithm>

#include "base/errors.h"

namespace kimi {
namespace {

// Rows of logits computed at a time. A whole step of them would take 335 MB.
constexpr Index kHeadRows = 64;

}  // namespace

Decoder::Decoder(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
                 const ExpertStore& experts)
    : backend_(backend),
      spec_(spec),
      weights_(weights),
      mla_(backend, spec.mla),
      moe_(backend, spec.moe, experts) {}

std::vector<Index> Decoder::CacheWidths(const ModelSpec& spec) {
  std::vector<Index> widths(spec.layers.size(), Mla::CacheWidth(spec.mla));
  return widths;
}

Status Decoder::Reserve(const StepLimits& limits) {
  KIMI_RETURN_IF_ERROR(backend_.Reserve(spec_, limits.rows));
  KIMI_RETURN_IF_ERROR(inputs_.Reserve(backend_, limits));
  KIMI_RETURN_IF_ERROR(mla_.Reserve(limits.rows));
  KIMI_RETURN_IF_ERROR(moe_.Reserve(limits.rows));
  for (Buffer* buffer : {&residual_, &output_residual_, &normed_}) {
    KIMI_ASSIGN_OR_RETURN(
        *buffer, backend_.Allocate(BytesOf<float>(limits.rows * spec_.hidden_size), "activations"));
  }
  KIMI_ASSIGN_OR_RETURN(logits_,
                        backend_.Allocate(BytesOf<float>(kHeadRows * spec_.vocab_size), "logits"));
  return backend_.Fence();
}

Status Decoder::Forward(std::span<const StepSequence> step, std::span<const CacheLayer> cache,
                        float* logits, const std::atomic<bool>& cancelled) {
  inputs_.Upload(backend_, step);
  const BatchRows batch = inputs_.batch();
  const Index last_layer = std::ssize(spec_.layers) - 1;
  auto* residual = residual_.as<float>();
  auto* normed = normed_.as<float>();

  backend_.Embed({weights_.embedding, inputs_.tokens(), batch.rows, residual});
  for (Index layer = 0; layer <= last_layer; ++layer) {
    if (cancelled.load()) {
      KIMI_RETURN_IF_ERROR(backend_.Fence());
      return Cancelled("the evaluation was cancelled");
    }
    const LayerWeights& weights = weights_.layers[layer];
    backend_.RmsNorm({weights.attention_norm, spec_.norm_epsilon, residual, batch.rows, normed});
    mla_.Forward(weights.attention, batch, cache[layer], normed, residual);
    if (layer < last_layer) FeedForward(layer, residual, batch.rows);
  }

  // Nothing after the last attention reaches the cache, so only the rows that need logits go on.
  if (const Index rows = inputs_.output_rows(); rows > 0) {
    auto* outputs = output_residual_.as<float>();
    backend_.Gather({residual, spec_.hidden_size, inputs_.outputs(), rows, outputs});
    FeedForward(last_layer, outputs, rows);
    Head(outputs, rows, logits);
  }
  return backend_.Fence();
}

void Decoder::FeedForward(Index layer, float* residual, Index rows) {
  const LayerWeights& weights = weights_.layers[layer];
  auto* normed = normed_.as<float>();
  backend_.RmsNorm({weights.ffn_norm, spec_.norm_epsilon, residual, rows, normed});
  if (spec_.layers[layer].moe) {
    moe_.Forward(layer, weights, normed, rows, residual);
  } else {
    backend_.Ffn({weights.dense, normed, rows, residual});
  }
}

void Decoder::Head(float* residual, Index rows, float* logits) {
  backend_.RmsNorm({weights_.final_norm, spec_.norm_epsilon, residual, rows, residual});
  for (Index first = 0; first < rows; first += kHeadRows) {
    const Index count = std::min(kHeadRows, rows - first);
    backend_.Linear(
        {weights_.head, residual + first * spec_.hidden_size, count, logits_.as<float>()});
    backend_.Download(logits + first * spec_.vocab_size, logits_.as<void>(),
                      BytesOf<float>(count * spec_.vocab_size));
  }
}

}  // namespace kimi
