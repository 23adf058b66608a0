#pragma once

#include "backend/backend.h"
#include "model/share.h"

namespace kimi {

// The product that gives logits. If it is `cut`, each rank of the stage has a part of the
// vocabulary, and all end with the whole.
class Head {
 public:
  // The most rows at a time. A whole step of them would take 335 MB.
  static constexpr Index kRows = 64;

  Head(Backend& backend, const Partners& partners, Index vocab_size, bool cut)
      : backend_(backend), partners_(partners), vocab_size_(vocab_size), cut_(cut) {}

  Status Reserve();
  void Compute(const Matrix& weights, const float* x, Index rows);
  float* Row(Index row) const { return logits_.as<float>() + row * vocab_size_; }

 private:
  Backend& backend_;
  const Partners& partners_;
  Index vocab_size_;
  bool cut_;
  Buffer own_logits_;
  Buffer logits_;
};

}  // namespace kimi
