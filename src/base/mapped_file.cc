#include "base/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/errors.h"

namespace kimi {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.

// madvise() on every page that `bytes` touch.
bool Advise(std::span<const std::uint8_t> bytes, int advice) {
  if (bytes.empty()) return true;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  return madvise(const_cast<std::uint8_t*>(bytes.data()) - lead, lead + bytes.size(), advice) == 0;
}

}  // namespace

Result<MappedFile> MappedFile::Open(const std::filesystem::path& path) {
  KIMI_ASSIGN_OR_RETURN(const InputFile input, InputFile::Open(path));
  MappedFile file(path, input.identity());
  if (const auto size = static_cast<std::size_t>(input.size()); size > 0) {
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, input.descriptor(), 0);
    if (address == MAP_FAILED) return SystemError(path, "map the file");
    file.bytes_ = {static_cast<const std::uint8_t*>(address), size};
    // Where the file system can, it then reads and maps 2 MiB at a time. Only a hint.
    Advise(file.bytes_, MADV_HUGEPAGE);
  }
  if (file.text().starts_with("version https://git-lfs")) {
    return DataLoss("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull`",
                    path.string());
  }
  return file;
}

MappedFile::MappedFile(MappedFile&& other) noexcept
    : path_(std::move(other.path_)),
      identity_(other.identity_),
      bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(identity_, other.identity_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::uint8_t*>(bytes_.data()), bytes_.size());
}

Status Prefault(std::span<const std::uint8_t> bytes) {
  if (Advise(bytes, kPopulateRead)) return {};
  if (errno == EFAULT || errno == EIO) {
    return IoError("cannot read the weights: a file has shrunk, or its disk has failed");
  }
  Advise(bytes, MADV_WILLNEED);  // Before Linux 5.14, a hint is all there is.
  return {};
}

void ReadExactly(std::span<const std::uint8_t> bytes) {
  constexpr std::size_t kUsualReadAhead = 128 << 10;  // The system cuts a longer request short.
  for (std::size_t at = 0; at < bytes.size(); at += kUsualReadAhead) {
    Advise(bytes.subspan(at, std::min(kUsualReadAhead, bytes.size() - at)), MADV_WILLNEED);
  }
}

void DropPages(std::span<const std::uint8_t> bytes) { Advise(bytes, MADV_DONTNEED); }

}  // namespace kimi
