#include "base/memory.h"

#include <sys/mman.h>

#include "base/status.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else  // Clang without its sanitizers.
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

namespace kimi {
namespace {

// Unused bytes after each block. Under AddressSanitizer they are poisoned, so that it sees overruns
// of memory that did not come from malloc.
constexpr Index kRedZoneBytes = 4096;

void Unmap(void* data, Index bytes) {
  ASAN_UNPOISON_MEMORY_REGION(static_cast<char*>(data) + bytes, kRedZoneBytes);
  munmap(data, static_cast<std::size_t>(bytes + kRedZoneBytes));
}

}  // namespace

Result<Buffer> AllocateHost(Index bytes, std::string_view purpose) {
  const auto size = static_cast<std::size_t>(bytes + kRedZoneBytes);
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) {
    return Status(ErrorCode::kOutOfMemory, "cannot allocate " +
                                               FormatBytes(static_cast<double>(bytes)) + " for " +
                                               std::string(purpose));
  }
  madvise(data, size, MADV_HUGEPAGE);  // Only a hint, so failure does not matter.
  ASAN_POISON_MEMORY_REGION(static_cast<char*>(data) + bytes, kRedZoneBytes);
  return Buffer(data, bytes, Unmap);
}

void MakeResident(void* data, Index bytes) {
  constexpr Index kSmallestPage = 4096;
  auto* memory = static_cast<volatile char*>(data);
  for (Index at = 0; at < bytes; at += kSmallestPage) memory[at] = memory[at];
}

}  // namespace kimi
