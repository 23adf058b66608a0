#include "backend/cpu/partials.h"

#include <algorithm>
#include <cmath>

#include "base/errors.h"

namespace kimi::cpu {

Status Partials::Reserve(Team& team, const Needs& needs) {
  KIMI_ASSIGN_OR_RETURN(mixed_, team.Allocate(BytesOf<float>(needs.values), "attention"));
  KIMI_ASSIGN_OR_RETURN(peaks_, team.Allocate(BytesOf<float>(needs.slots), "attention"));
  KIMI_ASSIGN_OR_RETURN(totals_, team.Allocate(BytesOf<float>(needs.slots), "attention"));
  return {};
}

void Partials::Merge(const Kernels& kernels, Index first, Index step, Index spans, Index dim,
                     float* out) const {
  const PartialAttention parts = At(first, dim);
  const Index end = spans * step;
  float peak = parts.peaks[0];
  for (Index i = 0; i < end; i += step) peak = std::max(peak, parts.peaks[i]);
  float total = 0;
  for (Index i = 0; i < end; i += step) total += std::exp(parts.peaks[i] - peak) * parts.totals[i];
  std::fill_n(out, dim, 0.0F);
  for (Index i = 0; i < end; i += step) {
    kernels.add_scaled(out, std::exp(parts.peaks[i] - peak) / total, parts.mixed + i * parts.stride,
                       dim);
  }
}

}  // namespace kimi::cpu
