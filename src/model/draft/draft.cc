#include "model/draft/draft.h"

#include "backend/counting_backend.h"

namespace kimi {

Draft::Draft(Backend& backend, const ModelSpec& spec, const ModelWeights& weights,
             const DraftTables& tables, const Share& share)
    : backend_(backend),
      spec_(spec.draft),
      width_(spec.hidden_size),
      weights_(weights.draft),
      tables_(tables),
      stage_(share),
      partners_(share.cuts_draft ? share : Share()),
      attention_(DraftAttention::Create(backend, spec_)),
      context_(backend, spec, weights_, *attention_),
      heads_(backend, spec, weights, tables, stage_) {}

std::vector<CacheLayer> Draft::CacheLayers(const DraftSpec& spec) {
  std::vector<CacheLayer> layers(spec.layers.size(), DraftAttention::CacheLayerOf(spec));
  return layers;
}

Status Draft::Reserve(const StepLimits& limits) {
  const Index rows = MostRows(limits);
  KIMI_RETURN_IF_ERROR(attention_->Reserve(limits.rows, rows));
  KIMI_RETURN_IF_ERROR(context_.Reserve(limits.rows));
  KIMI_RETURN_IF_ERROR(heads_.Reserve());
  for (auto* column : {&embedding_rows_, &positions_, &first_positions_, &last_positions_,
                       &table_starts_, &outputs_}) {
    KIMI_RETURN_IF_ERROR(column->Reserve(backend_, rows));
  }
  KIMI_RETURN_IF_ERROR(pages_.Reserve(
      backend_, std::min(limits.sequences, rows) * CeilDiv(limits.context, kPageTokens)));
  host_embeddings_.reserve((rows + 1) * width_);
  for (Buffer* buffer : {&embeddings_, &residual_, &input_}) {
    KIMI_ASSIGN_OR_RETURN(
        *buffer, backend_.Allocate(BytesOf<float>((rows + 1) * width_), "the draft's activations"));
  }
  return backend_.Fence();
}

Result<Index> Draft::ReservedBytes(const ModelSpec& spec, const StepLimits& limits,
                                   const Share& share) {
  CountingBackend backend;
  const ModelWeights weights;
  const DraftTables tables;
  KIMI_RETURN_IF_ERROR(Draft(backend, spec, weights, tables, share).Reserve(limits));
  return backend.allocated_bytes();
}

void Draft::Connect(Communicator& communicator) {
  stage_.Connect(communicator);
  partners_.Connect(communicator);
}

Status Draft::Forward(const DraftPass& pass, std::span<const CacheLayer> cache) {
  KIMI_RETURN_IF_ERROR(context_.Flush(cache));
  Describe(pass);
  Embed(pass);
  for (Index layer = 0; layer < std::ssize(cache); ++layer) RunLayer(layer, cache[layer]);

  auto* hidden = input_.as<float>();
  backend_.Gather({residual_.as<float>(), width_, outputs_.device(), outputs_.size(), hidden});
  backend_.RmsNorm({weights_.final_norm, spec_.norm_epsilon, hidden, outputs_.size(), hidden});
  heads_.Begin(hidden, pass.drafts, std::ssize(pass.blocks));
  KIMI_RETURN_IF_ERROR(backend_.Fence());
  return stage_.status();
}

void Draft::Describe(const DraftPass& pass) {
  const auto columns = {&embedding_rows_, &positions_,    &first_positions_,
                        &last_positions_, &table_starts_, &outputs_,
                        &pages_};
  for (auto* column : columns) column->Clear();
  const Index blocks = std::ssize(pass.blocks);
  for (Index i = 0; i < blocks; ++i) {
    const DraftBlock& block = pass.blocks[i];
    const Index end = block.position + pass.rows;
    for (Index row = 0; row < pass.rows; ++row) {
      embedding_rows_.Add(row == 0 ? Narrow(1 + i) : 0);
      positions_.Add(Narrow(block.position + row));
      first_positions_.Add(Narrow(std::max<Index>(block.position - spec_.window, 0)));
      last_positions_.Add(Narrow(end - 1));
      table_starts_.Add(Narrow(pages_.size()));
    }
    for (const std::int32_t page : block.pages.first(CeilDiv(end, kPageTokens))) pages_.Add(page);
  }
  for (Index draft = 0; draft < pass.drafts; ++draft) {
    for (Index i = 0; i < blocks; ++i) {
      outputs_.Add(Narrow(i * pass.rows + draft + (spec_.anchor_drafts ? 0 : 1)));
    }
  }
  for (const auto* column : columns) column->Upload(backend_);
}

void Draft::Embed(const DraftPass& pass) {
  host_embeddings_.resize((1 + pass.blocks.size()) * width_);
  for (Index i = 0; i <= std::ssize(pass.blocks); ++i) {
    Decode(tables_.embedding, i == 0 ? spec_.mask_token : pass.blocks[i - 1].anchor, 0,
           std::span(host_embeddings_).subspan(i * width_, width_));
  }
  backend_.Upload(embeddings_.as<void>(), host_embeddings_.data(),
                  BytesOf<float>(std::ssize(host_embeddings_)));
  backend_.Gather({embeddings_.as<float>(), width_, embedding_rows_.device(), positions_.size(),
                   residual_.as<float>()});
}

void Draft::RunLayer(Index layer, const CacheLayer& cache) {
  const DraftLayerWeights& weights = weights_.layers[layer];
  const Block sum{residual_.as<float>(), positions_.size(), width_};
  auto* x = input_.as<float>();
  const BatchRows batch{sum.rows,        positions_.device(), table_starts_.device(),
                        pages_.device(), kPageBits,           static_cast<int>(spec_.block_rows())};

  // A row sees the whole block if it attends as the last one would.
  DraftAttention::Sight sight{batch,
                              spec_.layers[layer].windowed ? first_positions_.device() : nullptr};
  if (!spec_.layers[layer].causal) sight.batch.positions = last_positions_.device();

  backend_.RmsNorm({weights.attention_norm, spec_.norm_epsilon, sum.data, sum.rows, x});
  LinearArgs output = attention_->Attend(weights, batch, sight, cache, x);
  output.out = sum.data;
  output.accumulate = partners_.keeps_residual();
  backend_.Linear(output);
  partners_.Sum(sum);

  backend_.RmsNorm({weights.ffn_norm, spec_.norm_epsilon, sum.data, sum.rows, x});
  partners_.BeginSum(sum);
  backend_.Ffn({weights.ffn, x, sum.rows, sum.data, Activation()});
  partners_.Sum(sum);
}

}  // namespace kimi
