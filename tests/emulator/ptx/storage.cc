#include "ptx/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace kimi::ptx {
namespace {

// Calls `visit(offset, bytes)` for each piece of a range, cut at multiples of `unit`.
template <typename Visit>
void ForEachPiece(std::uint64_t offset, std::uint64_t bytes, std::uint64_t unit, Visit visit) {
  for (const std::uint64_t end = offset + bytes; offset < end;) {
    const std::uint64_t length = std::min(end - offset, unit - offset % unit);
    visit(offset, length);
    offset += length;
  }
}

}  // namespace

std::unique_ptr<Storage> Storage::Create(Address base, std::uint64_t bytes, void* host) {
  std::unique_ptr<Storage> storage(new Storage);
  storage->origin_ = base - base % kPageBytes;
  const std::uint64_t pages = (base % kPageBytes + bytes) / kPageBytes + 1;
  storage->sectors_ = LazyArray<Sector>(pages * (kPageBytes / kSectorBytes));
  storage->pages_ = LazyArray<Page>(pages);
  if (storage->sectors_.data() == nullptr || storage->pages_.data() == nullptr) return nullptr;
  if (host != nullptr) {
    storage->data_ = static_cast<std::byte*>(host);
    storage->first_ = base % kPageBytes;
    return storage;
  }
  void* data = mmap(nullptr, pages * kPageBytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  storage->data_ = static_cast<std::byte*>(data);
  storage->mapped_bytes_ = pages * kPageBytes;
  return storage;
}

Storage::~Storage() {
  if (!is_host()) munmap(data_, mapped_bytes_);
}

void Storage::FillPage(std::uint64_t offset) const {
  if (!is_host()) std::memset(data_ + (offset - offset % kPageBytes), 0xFF, kPageBytes);
  page(offset).filled = true;
}

void Storage::Read(std::uint64_t offset, std::byte* destination, std::uint64_t bytes) const {
  ForEachPiece(offset, bytes, kPageBytes, [&](std::uint64_t at, std::uint64_t length) {
    if (page(at).filled || is_host()) {
      std::memcpy(destination + (at - offset), data_ + (at - first_), length);
    } else {
      std::memset(destination + (at - offset), 0xFF, length);
    }
  });
}

std::byte* Storage::Overwrite(std::uint64_t offset, std::uint64_t bytes, LaunchId writer) {
  ForEachPiece(offset, bytes, kPageBytes, [&](std::uint64_t at, std::uint64_t length) {
    if (length == kPageBytes) page(at).filled = true;
    Touch(at);
  });
  ForEachPiece(offset, bytes, kSectorBytes, [&](std::uint64_t at, std::uint64_t length) {
    sector(at).written |= SectorMask(at, length);
    sector(at).writer = writer;
  });
  return data_ + (offset - first_);
}

void Storage::MarkUnwritten(std::uint64_t offset, std::uint64_t bytes) {
  ForEachPiece(offset, bytes, kPageBytes, [&](std::uint64_t start, std::uint64_t page_bytes) {
    if (!page(start).filled && !is_host()) return;
    std::memset(Touch(start), 0xFF, page_bytes);
    ForEachPiece(start, page_bytes, kSectorBytes, [&](std::uint64_t at, std::uint64_t length) {
      sector(at).written &= ~SectorMask(at, length);
    });
  });
}

std::uint64_t Storage::RunLength(std::uint64_t offset, std::uint64_t bytes, bool written) const {
  if (is_host()) return written ? bytes : 0;
  for (std::uint64_t at = offset; at < offset + bytes; at += kSectorBytes - at % kSectorBytes) {
    const std::uint32_t bits = sector(at).written;
    const std::uint32_t others = (written ? ~bits : bits) >> (at % kSectorBytes);
    if (others != 0) return std::min(bytes, at - offset + std::countr_zero(others));
  }
  return bytes;
}

}  // namespace kimi::ptx
