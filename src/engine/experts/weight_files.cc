#include "engine/experts/weight_files.h"

#include <algorithm>
#include <functional>

#include "base/memory.h"
#include "base/status.h"

namespace kimi {

Result<WeightFiles> WeightFiles::Open(std::span<const MappedFile> files) {
  WeightFiles opened;
  for (const MappedFile& mapped : files) {
    KIMI_ASSIGN_OR_RETURN(DirectFile file, DirectFile::Open(mapped));
    opened.files_.push_back({mapped.bytes().data(), std::move(file)});
  }
  std::ranges::sort(opened.files_, std::less(), &Entry::mapped);
  return opened;
}

bool WeightFiles::direct() const {
  return std::ranges::all_of(files_, [](const Entry& entry) { return entry.file.direct(); });
}

WeightFiles::Failure WeightFiles::Read(const FileImage::Run& run,
                                       std::byte* memory) const noexcept {
  const Entry& entry =
      std::ranges::upper_bound(files_, run.mapped, std::less(), &Entry::mapped)[-1];
  const std::span out(memory + run.at, run.bytes());
  return {&entry.file, entry.file.Read(run.mapped - entry.mapped, out, run.needed)};
}

Status WeightFiles::AddToChecksum(std::span<const std::span<const std::uint8_t>> pieces,
                                  Checksum& checksum) const {
  constexpr Index kStageBytes = 256 << 10;
  KIMI_ASSIGN_OR_RETURN(const Buffer stage, AllocateHost(kStageBytes, "reading weights"));
  for (std::span<const std::uint8_t> rest : pieces) {
    while (!rest.empty()) {
      const Index lead = reinterpret_cast<Index>(rest.data()) % kDiskBlock;
      const Index count = std::min(std::ssize(rest), kStageBytes - lead);
      KIMI_RETURN_IF_ERROR(
          Read({rest.data() - lead, lead + count, 0}, stage.as<std::byte>()).status());
      checksum.Add(std::span(stage.as<const std::byte>() + lead, count));
      rest = rest.subspan(count);
    }
  }
  return {};
}

}  // namespace kimi
