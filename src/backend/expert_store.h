#pragma once

#include "base/numeric.h"
#include "encoding/weights.h"

namespace kimi {

// Where a backend finds the weights of routed experts.
class ExpertStore {
 public:
  virtual ~ExpertStore() = default;

  // The views stay valid until the operation that asked for them ends. Callable from any thread.
  // Of an expert that the operation's routing does not name, only the shapes may be used.
  virtual const FfnWeights& Expert(Index layer, Index expert) const = 0;
};

}  // namespace kimi
