#include "model/moe.h"

#include "base/errors.h"

namespace kimi {

Status Moe::Reserve(Index max_rows) {
  const Index choices = max_rows * spec_.experts_per_token;
  KIMI_ASSIGN_OR_RETURN(chosen_, backend_.Allocate(BytesOf<std::int32_t>(choices), "routing"));
  KIMI_ASSIGN_OR_RETURN(shares_, backend_.Allocate(BytesOf<float>(choices), "routing"));
  if (spec_.latent_dim == 0) return {};
  for (Buffer* buffer : {&latent_inputs_, &latent_sums_}) {
    KIMI_ASSIGN_OR_RETURN(*buffer, backend_.Allocate(BytesOf<float>(max_rows * spec_.latent_dim),
                                                     "the experts' latent"));
  }
  return {};
}

void Moe::Forward(Index layer, const LayerWeights& weights, const float* x, Index rows,
                  float* residual) {
  const Routing routing{chosen_.as<std::int32_t>(), shares_.as<float>()};
  backend_.Route({spec_, weights.router, weights.router_bias, x, rows, routing});
  if (spec_.latent_dim == 0) {
    backend_.GroupedExperts({spec_, &experts_, layer, routing, x, rows, residual, activation_});
  } else {
    auto* inputs = latent_inputs_.as<float>();
    auto* sums = latent_sums_.as<float>();
    backend_.Linear({weights.routed.down, x, rows, inputs});
    backend_.GroupedExperts(
        {spec_, &experts_, layer, routing, inputs, rows, sums, activation_, /*accumulate=*/false});
    if (spec_.latent_norm) backend_.RmsNorm({weights.routed.norm, epsilon_, sums, rows, sums});
    backend_.Linear({weights.routed.up, sums, rows, residual, /*accumulate=*/true});
  }
  if (spec_.shared_width > 0) backend_.Ffn({weights.dense, x, rows, residual, activation_});
}

}  // namespace kimi
