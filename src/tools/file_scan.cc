#include "tools/file_scan.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/status.h"

namespace kimi::tools {
namespace {

constexpr Index kChunkBytes = Index{1} << 20;  // It stays in the processor's cache for each check.

// Collects long runs of zeros from a file's consecutive pieces.
class ZeroFinder {
 public:
  explicit ZeroFinder(std::vector<ZeroRun>& runs) : runs_(runs) {}

  void AddHole(Index bytes) { open_.end += bytes; }

  void Add(std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
      const Index zeros = LeadingZeros(bytes);
      open_.end += zeros;
      bytes = bytes.subspan(zeros);
      if (bytes.empty()) break;
      Close();
      // A long run that begins in the next block takes in its last byte.
      const std::span block = bytes.first(std::min(kDiskBlock, std::ssize(bytes)));
      open_.end += std::ssize(block);
      open_.begin = open_.end - TrailingZeros(block);
      bytes = bytes.subspan(block.size());
    }
  }

  void Close() {
    if (open_.size() >= kDiskBlock) runs_.push_back(open_);
  }

 private:
  std::vector<ZeroRun>& runs_;
  ZeroRun open_;  // The zeros that the pieces so far end in.
};

// Where the first byte from `position` on is that may not be zero.
Index SkipHole(const InputFile& file, Index position) {
  const Index data = lseek(file.descriptor(), position, SEEK_DATA);
  if (data >= 0) return data;
  // A file that has shrunk also has no more data; reading it says so.
  struct stat status {};
  const bool ends_in_hole = errno == ENXIO && fstat(file.descriptor(), &status) == 0;
  return ends_in_hole ? std::max<Index>(status.st_size, position) : position;
}

}  // namespace

Status ScanFile(const InputFile& file, const FileLayout& layout, const Hasher* hasher,
                absl::FunctionRef<Status(Index position)> advance, FileScan& scan) {
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_SEQUENTIAL);
  scan = {.non_finite = std::vector<Index>(layout.size())};
  ZeroFinder finder(scan.zeros);
  std::vector<std::byte> buffer(std::min(kChunkBytes, file.size()));
  Index next_data = -1;

  // Goes on to `end` in whole blocks, and counts those that are not finite.
  const auto read_to = [&](Index end, const FloatFields& floats, Index& count) -> Status {
    const auto whole_blocks = [&](Index bytes) { return bytes - bytes % floats.block_bytes; };
    while (scan.position < end) {
      if (hasher == nullptr && next_data < scan.position) next_data = SkipHole(file, scan.position);
      Index size = whole_blocks(std::min(next_data, end) - scan.position);
      if (size > 0) {
        finder.AddHole(size);
      } else {
        size = whole_blocks(std::min(kChunkBytes, end - scan.position));
        const std::span bytes = std::span(buffer).first(size);
        KIMI_RETURN_IF_ERROR(file.Read(scan.position, bytes));
        if (hasher != nullptr) hasher->add(bytes);
        finder.Add(bytes);
        count += CountNonFinite(floats, bytes);
      }
      scan.position += size;
      KIMI_RETURN_IF_ERROR(advance(scan.position));
    }
    return {};
  };

  Index none = 0;
  for (std::size_t i = 0; i < layout.size(); ++i) {
    KIMI_RETURN_IF_ERROR(read_to(layout[i].begin, {}, none));
    KIMI_RETURN_IF_ERROR(read_to(layout[i].end, layout[i].floats, scan.non_finite[i]));
  }
  KIMI_RETURN_IF_ERROR(read_to(file.size(), {}, none));
  finder.Close();
  return {};
}

}  // namespace kimi::tools
