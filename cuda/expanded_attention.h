#pragma once

#include "backend/operations.h"
#include "cuda/products.h"
#include "cuda/stream.h"

namespace kimi::cuda {

// Attention for many rows of one sequence, over keys and values that are expanded from its cache a
// slab at a time.
class ExpandedAttention {
 public:
  ExpandedAttention(Stream& stream, Products& products) : stream_(stream), products_(products) {}

  static bool Covers(const MlaSpec& spec);

  Status Reserve(const MlaSpec& spec, Index rows);

  // The rows stand at consecutive positions, from `first_position`.
  void Attend(const MlaAttendArgs& args, Index first_position);

 private:
  bool IsOnHopper(const MlaSpec& spec) const;

  Stream& stream_;
  Products& products_;
  Index slab_tokens_ = 0;
  Buffer slab_;  // Cache rows in order, and their keys and values.
  Buffer slab_keys_;
  Buffer slab_values_;
  Buffer softmax_states_;
  Buffer claims_;  // For Hopper's kernel.
};

}  // namespace kimi::cuda
