#include "base/mapped_file.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "base/errors.h"

namespace kimi {
namespace {

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which older headers lack.

Status SystemError(const std::filesystem::path& path, std::string_view action) {
  const int error = errno;
  const ErrorCode code = error == ENOENT || error == ENOTDIR ? ErrorCode::kNotFound
                         : error == ENOMEM                   ? ErrorCode::kOutOfMemory
                                                             : ErrorCode::kIo;
  return {code, fmt::format("{}: cannot {}: {}", path.string(), action,
                            std::generic_category().message(error))};
}

// madvise() on every page that `bytes` touch.
bool Advise(std::span<const std::uint8_t> bytes, int advice) {
  if (bytes.empty()) return true;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  return madvise(const_cast<std::uint8_t*>(bytes.data()) - lead, lead + bytes.size(), advice) == 0;
}

}  // namespace

Result<MappedFile> MappedFile::Open(const std::filesystem::path& path) {
  // O_NONBLOCK keeps a named pipe from hanging the call.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError(path, "open the file");
  const absl::Cleanup closer = [descriptor] { close(descriptor); };

  struct stat status {};
  if (fstat(descriptor, &status) != 0) return SystemError(path, "read the file's size");
  if (!S_ISREG(status.st_mode)) return InvalidArgument("{}: not a regular file", path.string());

  MappedFile file(path);
  if (const auto size = static_cast<std::size_t>(status.st_size); size > 0) {
    void* address = mmap(nullptr, size, PROT_READ, MAP_SHARED, descriptor, 0);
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
    : path_(std::move(other.path_)), bytes_(std::exchange(other.bytes_, {})) {}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(path_, other.path_);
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

void DropPages(std::span<const std::uint8_t> bytes) { Advise(bytes, MADV_DONTNEED); }

}  // namespace kimi
