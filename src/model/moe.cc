#include "model/moe.h"

#include "base/errors.h"

namespace kimi {

Status Moe::Reserve(Index max_rows) {
  const Index choices = max_rows * spec_.experts_per_token;
  KIMI_ASSIGN_OR_RETURN(chosen_, backend_.Allocate(BytesOf<std::int32_t>(choices), "routing"));
  KIMI_ASSIGN_OR_RETURN(shares_, backend_.Allocate(BytesOf<float>(choices), "routing"));
  return {};
}

void Moe::Forward(Index layer, const LayerWeights& weights, const float* x, Index rows,
                  float* residual) {
  const Routing routing{chosen_.as<std::int32_t>(), shares_.as<float>()};
  backend_.Route({spec_, weights.router, weights.router_bias, x, rows, routing});
  backend_.GroupedExperts({spec_, &experts_, layer, routing, x, rows, residual});
  if (spec_.shared_width > 0) backend_.Ffn({weights.dense, x, rows, residual});
}

}  // namespace kimi
