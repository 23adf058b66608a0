#pragma once

#include "backend/operations.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// The indexer of sparse attention. No launch depends on the lengths of the sequences.
class Indexer {
 public:
  Indexer(Stream& stream, Precision precision)
      : stream_(stream), fast_(precision == Precision::kFast) {}

  Status Reserve(const ModelSpec& spec, Index max_rows);

  void Append(const IndexAppendArgs& args);
  void Select(const SelectPositionsArgs& args);

 private:
  Stream& stream_;
  bool fast_;
  Index pass_rows_ = 0;
  Index stride_ = 0;
  Buffer scores_;  // [pass_rows_, stride_]
};

}  // namespace kimi::cuda
