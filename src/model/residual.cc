#include "model/residual.h"

#include "base/errors.h"

namespace kimi {

Status Residual::Reserve(Index max_rows) {
  stride_ = RoundUp(max_rows * spec_.hidden_size, kPlacementAlignment / BytesOf<float>(1));
  const Index bytes = BytesOf<float>(stride_);
  KIMI_ASSIGN_OR_RETURN(streams_,
                        backend_.Allocate((1 + spec_.ResidualStreams()) * bytes, "activations"));
  KIMI_ASSIGN_OR_RETURN(input_, backend_.Allocate(bytes, "activations"));
  return {};
}

void Residual::Embed(const Matrix& table, const TokenId* tokens, Index rows) {
  first_ = streams_.as<float>() + stride_;
  count_ = 1;
  rows_ = rows;
  backend_.Embed({table, tokens, rows, sum()});
}

const float* Residual::Read(const DepthScorer& scorer, const Matrix& norm) {
  auto* input = input_.as<float>();
  const bool mixed = count_ > 1;
  if (mixed) {
    backend_.MixStreams({scorer, spec_.norm_epsilon, first_, count_, stride_, rows_, input});
  }
  backend_.RmsNorm({norm, spec_.norm_epsilon, mixed ? input : sum(), rows_, input});
  return input;
}

void Residual::AddAttention(Index layer, const Matrix& output, const float* x) {
  const bool opens_block = spec_.residual_block > 0 && layer % spec_.residual_block == 0;
  if (opens_block) ++count_;
  backend_.Linear({output, x, rows_, sum(), /*accumulate=*/!opens_block});
}

void Residual::Keep(const std::int32_t* indices, Index rows) {
  if (rows == rows_) return;
  for (Index i = 0; i < count_; ++i) {
    backend_.Gather({Stream(i), spec_.hidden_size, indices, rows, Stream(i - 1)});
  }
  first_ = Stream(-1);
  rows_ = rows;
}

}  // namespace kimi
