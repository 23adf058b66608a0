#include "engine/experts/file_image.h"

#include <algorithm>
#include <functional>

namespace kimi {

// A mapping starts on a page, so an address lies as far into its block as its offset does.
FileImage::FileImage(std::span<const Matrix> matrices) {
  for (const Matrix& matrix : matrices) {
    for (const std::span<const std::uint8_t> array : matrix.Storage()) {
      const Index lead = reinterpret_cast<Index>(array.data()) % kDiskBlock;
      if (!array.empty()) runs_.push_back({array.data() - lead, lead + std::ssize(array), 0});
    }
  }
  std::ranges::sort(runs_, std::less(), &Run::mapped);

  // Runs that share a block are of one file. Runs that merely touch may not be.
  std::size_t merged = 0;
  for (const Run run : runs_) {
    Run* last = merged > 0 ? &runs_[merged - 1] : nullptr;
    if (last != nullptr && std::less()(run.mapped, last->mapped + last->needed)) {
      last->needed = std::max(last->needed, run.mapped - last->mapped + run.needed);
    } else {
      runs_[merged++] = {run.mapped, run.needed, last != nullptr ? last->at + last->bytes() : 0};
    }
  }
  runs_.resize(merged);
}

Matrix FileImage::Moved(const Matrix& mapped, const std::byte* memory) const {
  Matrix moved = mapped;
  for (const std::uint8_t** address :
       {&moved.data, &moved.scales.data, &moved.curves.a, &moved.curves.b}) {
    if (*address == nullptr) continue;
    const Run& run = std::ranges::upper_bound(runs_, *address, std::less(), &Run::mapped)[-1];
    *address = reinterpret_cast<const std::uint8_t*>(memory) + run.at + (*address - run.mapped);
  }
  return moved;
}

}  // namespace kimi
