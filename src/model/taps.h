#pragma once

#include "backend/backend.h"
#include "model/column.h"
#include "model/residual.h"

namespace kimi {

// The hidden states of a step that a draft model reads. Each is taken where the next layer begins,
// and in a pipeline goes on to the last stage. Without a draft model it all does nothing.
class Taps {
 public:
  Taps(Backend& backend, const ModelSpec& spec, const Partners& partners)
      : backend_(backend), spec_(spec), partners_(partners) {}

  Status Reserve(Index max_rows);

  // `layer` is counted as in the rank's spec, and may be the end. `scorer` is that of its reader.
  bool AnyBefore(Index layer) const;
  void TakeBefore(Index layer, const Residual& residual, const DepthScorer& scorer);

  void Receive(Index rows);
  void Send(Index rows);

  // [rows, hidden], which the caller may overwrite.
  float* operator[](Index tap) const { return values_.as<float>() + tap * stride_; }

 private:
  Index LayerAfter(Index tap) const {
    return spec_.draft.taps[tap] + 1 - partners_.share().first_layer;
  }
  Index count() const { return std::ssize(spec_.draft.taps); }

  Backend& backend_;
  const ModelSpec& spec_;
  const Partners& partners_;
  Buffer values_;
  Index stride_ = 0;
  Column<std::int32_t> all_rows_;
};

}  // namespace kimi
