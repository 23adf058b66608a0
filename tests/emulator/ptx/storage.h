// The bytes of one allocation, and what is remembered about them from launch to launch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "ptx/counters.h"
#include "ptx/memory.h"

namespace kimi::ptx {

// A zeroed array. If it is large, the system provides its pages only as they are touched.
template <typename T>
class LazyArray {
 public:
  LazyArray() = default;
  explicit LazyArray(std::size_t size) : data_(static_cast<T*>(std::calloc(size, sizeof(T)))) {}

  T* data() const { return data_.get(); }
  T& operator[](std::size_t i) const { return data_.get()[i]; }

 private:
  struct Free {
    void operator()(T* data) const { std::free(data); }
  };
  std::unique_ptr<T, Free> data_;
};

// Offsets count from the allocation's base rounded down to a page, so that sectors and pages are
// aligned as addresses are.
class Storage {
 public:
  static constexpr std::uint64_t kPageBytes = 4096;

  struct Sector {
    std::uint32_t written;  // A bit a byte.
    LaunchId writer;
  };
  struct Page {
    LaunchId launch;        // The launch that `history` belongs to.
    std::uint32_t history;  // An index that the race detector assigns.
    bool filled;            // With 0xFF, on first touch.
  };

  // With `host`, that memory holds the bytes and all count as written. Null if memory is refused.
  static std::unique_ptr<Storage> Create(Address base, std::uint64_t bytes, void* host = nullptr);
  ~Storage();

  std::uint64_t Offset(Address address) const { return address - origin_; }
  Sector& sector(std::uint64_t offset) const { return sectors_[offset / kSectorBytes]; }
  Page& page(std::uint64_t offset) const { return pages_[offset / kPageBytes]; }
  bool is_host() const { return mapped_bytes_ == 0; }

  // The byte at `offset`, valid up to the end of its page.
  std::byte* Touch(std::uint64_t offset) const {
    if (!page(offset).filled) FillPage(offset);
    return data_ + (offset - first_);
  }

  void Read(std::uint64_t offset, std::byte* destination, std::uint64_t bytes) const;
  // Makes a range contiguous and marks it written, for the caller to fill.
  std::byte* Overwrite(std::uint64_t offset, std::uint64_t bytes, LaunchId writer);
  void MarkUnwritten(std::uint64_t offset, std::uint64_t bytes);
  // The length of the longest prefix of a range whose bytes are all written, or all not.
  std::uint64_t RunLength(std::uint64_t offset, std::uint64_t bytes, bool written) const;

 private:
  Storage() = default;
  void FillPage(std::uint64_t offset) const;

  Address origin_ = 0;
  std::byte* data_ = nullptr;
  std::uint64_t first_ = 0;  // The offset of data_[0].
  std::uint64_t mapped_bytes_ = 0;
  LazyArray<Sector> sectors_;
  LazyArray<Page> pages_;
};

// The bits of Sector::written for a range within one sector.
inline std::uint32_t SectorMask(std::uint64_t offset, std::uint64_t bytes) {
  return static_cast<std::uint32_t>(((std::uint64_t{1} << bytes) - 1) << (offset % kSectorBytes));
}

}  // namespace kimi::ptx
