#include "cuda/scratch.h"

#include "backend/cuda_thresholds.h"

namespace kimi::cuda {

Status Scratch::Reserve(const std::array<Index, 4>& bytes, std::string_view purpose) {
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    KIMI_ASSIGN_OR_RETURN(regions_[i].buffer, AllocateDevice(bytes[i], purpose));
    regions_[i].bytes = bytes[i];
  }

  const Index counter_bytes = BytesOf<unsigned>(2 + 2 * kFewRows);
  KIMI_ASSIGN_OR_RETURN(counters_, AllocateDevice(counter_bytes, purpose));
  stream_.Zero(counters_.as<void>(), counter_bytes);
  return {};
}

Activations Scratch::Rows(Region region, Element element, Index rows, Index width) {
  if (rows > Capacity(region, element, width)) {
    stream_.Fail({ErrorCode::kInternal, "an operation is larger than the GPU's scratch memory"});
  }
  return {regions_[static_cast<std::size_t>(region)].buffer.as<void>(), element,
          AlignedWidth(width)};
}

Index Scratch::Capacity(Region region, Element element, Index width) const {
  return regions_[static_cast<std::size_t>(region)].bytes / (AlignedWidth(width) * SizeOf(element));
}

}  // namespace kimi::cuda
