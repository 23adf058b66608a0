#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Kimi Delta Attention. In `fast`, at Kimi's sizes, a sequence that brings many rows takes them
// in chunks on tensor cores. All else goes token by token, in float32.
class Kda {
 public:
  Kda(Stream& stream, Precision precision)
      : stream_(stream), fast_(precision == Precision::kFast) {}

  Status Reserve(const KdaSpec& spec, Index max_rows);
  void Run(const KdaArgs& args);

 private:
  Stream& stream_;
  bool fast_;
  Index most_chunks_ = 0;
  Buffer chunks_;
};

}  // namespace kimi::cuda
