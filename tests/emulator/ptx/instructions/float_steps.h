// Steps that floating-point arithmetic, comparisons and conversions share.
#pragma once

#include "ptx/instructions/operation.h"

namespace kimi::ptx {

// An element of a 16-bit type or of a pair, as a float.
Register Widen(Statement& s, Type type, Register value, int element = 0);

// Two floats as a pair of a 16-bit type, rounded to nearest even.
Register Narrow(Statement& s, Type type, Register low, Register high);

// .ftz: a float that would be subnormal in `type` becomes a zero of its sign.
Register Flush(Statement& s, Type type, Register value);

// Takes .sat and .relu, and applies them to a float or double.
class Clamps {
 public:
  explicit Clamps(Statement& s) : saturate_(s.Take("sat")), relu_(s.Take("relu")) {}

  bool any() const { return saturate_ || relu_; }
  Register Apply(Statement& s, Register value) const;

 private:
  bool saturate_;
  bool relu_;
};

}  // namespace kimi::ptx
