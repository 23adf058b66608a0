#include "base/direct_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/errors.h"

namespace kimi {
namespace {

constexpr int kShrunk = -1;

// Some file systems refuse the flag, and others only the reads.
bool GoDirect(int descriptor) {
  if (fcntl(descriptor, F_SETFL, O_DIRECT) != 0) return false;
  alignas(kDiskBlock) std::array<std::byte, kDiskBlock> block;
  if (pread(descriptor, block.data(), block.size(), kDiskBlock) >= 0) return true;
  fcntl(descriptor, F_SETFL, 0);
  return false;
}

}  // namespace

Result<DirectFile> DirectFile::Open(const MappedFile& mapped) {
  KIMI_ASSIGN_OR_RETURN(InputFile input, InputFile::Open(mapped.path()));
  if (input.identity() != mapped.identity()) {
    return DataLoss("{}: the file was replaced while it was opened", mapped.path().string());
  }
  DirectFile file(mapped.path(), std::move(input));
  file.direct_ = GoDirect(file.file_.descriptor());
  return file;
}

int DirectFile::Read(Index offset, std::span<std::byte> out, Index needed) const noexcept {
  const int descriptor = file_.descriptor();
  for (Index done = 0; done < needed;) {
    // A direct read cannot go on from within a block, where only the end of the file stops one.
    if (direct_ && done % kDiskBlock != 0) return kShrunk;
    const ssize_t count = pread(descriptor, out.data() + done, out.size() - done, offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return count < 0 ? errno : kShrunk;
    done += count;
  }
  if (!direct_) posix_fadvise(descriptor, offset, std::ssize(out), POSIX_FADV_DONTNEED);
  return 0;
}

Status DirectFile::Explain(int failure) const {
  if (failure == kShrunk) {
    return DataLoss(
        "{}: the file has shrunk since the model was opened; download it again, and open the model "
        "anew",
        path_.string());
  }
  errno = failure;
  return SystemError(path_, "read the weights");
}

}  // namespace kimi
