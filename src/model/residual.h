#pragma once

#include "backend/backend.h"
#include "checkpoint/model_spec.h"
#include "model/share.h"

namespace kimi {

// What the layers read from and add to.
//
// In most models that is one running sum. With Attention Residuals it is several streams: the
// embedding, and the sum of each block of layers so far. Layers add to the last, and read a mix of
// all.
class Residual {
 public:
  Residual(Backend& backend, const ModelSpec& spec, const Partners& partners)
      : backend_(backend), spec_(spec), partners_(partners) {}

  Status Reserve(Index max_rows);

  // One of these begins a step: the second in a stage that follows another.
  void Embed(const Matrix& table, const TokenId* tokens, Index rows);
  void Receive(Index rows);

  // Hands all streams on to the next stage.
  void Send();

  // The input of a block, normalised. Valid until the next call.
  const float* Read(const DepthScorer& scorer, const Matrix& norm);

  // The same before the norm. Gives false, and writes nothing, if that is just sum().
  bool Mix(const DepthScorer& scorer, float* out) const;

  // Adds output * x, the result of a layer's attention, which may open a new stream.
  void AddAttention(Index layer, const Matrix& output, const float* x);

  // Where all else is added.
  Block sum() const { return RowsOf(count_ - 1); }

  // Drops all rows but these, which are in order. Once in a step.
  void Keep(const std::int32_t* indices, Index rows);

  Index rows() const { return rows_; }

 private:
  float* Stream(Index i) const { return first_ + i * stride_; }
  Block RowsOf(Index i) const { return {Stream(i), rows_, spec_.hidden_size}; }
  Index StreamsBefore(Index layer) const;
  void Begin(Index rows);

  Backend& backend_;
  const ModelSpec& spec_;
  const Partners& partners_;
  Buffer streams_;  // With room for one more in front, since Keep() moves each down by one.
  Buffer input_;
  Index stride_ = 0;
  float* first_ = nullptr;
  Index count_ = 0;
  Index rows_ = 0;
};

}  // namespace kimi
