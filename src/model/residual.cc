#include "model/residual.h"

#include "base/errors.h"

namespace kimi {

Index Residual::StreamsBefore(Index layer) const {
  return spec_.StreamsBefore(partners_.share().first_layer + layer);
}

Status Residual::Reserve(Index max_rows) {
  const Index most = StreamsBefore(std::ssize(spec_.layers));
  stride_ = RoundUp(max_rows * spec_.hidden_size, kPlacementAlignment / BytesOf<float>(1));
  const Index bytes = BytesOf<float>(stride_);
  KIMI_ASSIGN_OR_RETURN(streams_, backend_.Allocate((1 + most) * bytes, "activations"));
  KIMI_ASSIGN_OR_RETURN(input_, backend_.Allocate(bytes, "activations"));
  return {};
}

void Residual::Begin(Index rows) {
  first_ = streams_.as<float>() + stride_;
  count_ = StreamsBefore(0);
  rows_ = rows;
}

void Residual::Embed(const Matrix& table, const TokenId* tokens, Index rows) {
  Begin(rows);
  backend_.Embed({table, tokens, rows, sum().data});
}

void Residual::Receive(Index rows) {
  Begin(rows);
  for (Index i = 0; i < count_; ++i) partners_.communicator().Receive(RowsOf(i));
}

void Residual::Send() {
  for (Index i = 0; i < count_; ++i) partners_.communicator().Send(RowsOf(i));
}

bool Residual::Mix(const DepthScorer& scorer, float* out) const {
  if (count_ == 1) return false;
  backend_.MixStreams({scorer, spec_.norm_epsilon, first_, count_, stride_, rows_, out});
  return true;
}

const float* Residual::Read(const DepthScorer& scorer, const Matrix& norm) {
  auto* input = input_.as<float>();
  const bool mixed = Mix(scorer, input);
  backend_.RmsNorm({norm, spec_.norm_epsilon, mixed ? input : sum().data, rows_, input});
  return input;
}

void Residual::AddAttention(Index layer, const Matrix& output, const float* x) {
  const bool opens_block = StreamsBefore(layer + 1) > count_;
  if (opens_block) ++count_;
  backend_.Linear({output, x, rows_, sum().data, !opens_block && partners_.keeps_residual()});
  partners_.Sum(sum());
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
