#include "capi/failing_memory.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <new>

// These run before a sanitizer is ready for instrumented code.
#define UNCHECKED [[gnu::no_sanitize("address", "thread", "undefined")]]

namespace {

std::int64_t to_pass = 0;
std::int64_t to_fail = 0;
bool failed = false;
pid_t owner = 0;  // The thread that asked for failures.

// On other threads only operator new fails, since a sanitizer needs malloc() to start a thread.
UNCHECKED bool Fails(bool is_new = false) {
  if (__atomic_load_n(&to_fail, __ATOMIC_ACQUIRE) <= 0) return false;
  if (is_new == (gettid() == __atomic_load_n(&owner, __ATOMIC_RELAXED))) return false;
  if (__atomic_fetch_sub(&to_pass, 1, __ATOMIC_RELAXED) > 0) return false;
  __atomic_fetch_sub(&to_fail, 1, __ATOMIC_RELAXED);
  __atomic_store_n(&failed, true, __ATOMIC_RELAXED);
  errno = ENOMEM;
  return true;
}

void* OrThrow(void* memory) {
  if (memory != nullptr && !Fails(/*is_new=*/true)) return memory;
  std::free(memory);
  throw std::bad_alloc();
}

}  // namespace

// NOLINTBEGIN(bugprone-*,readability-*): the C library's names, and lists as a macro's arguments.
#define REPLACE(name, parameters, arguments)                                                   \
  void* __libc_##name parameters noexcept;                                                     \
  [[gnu::weak]] void* __interceptor_##name parameters noexcept;                                \
  [[gnu::visibility("default")]] UNCHECKED void* name parameters noexcept {                    \
    if (Fails()) return nullptr;                                                               \
    return (__interceptor_##name != nullptr ? __interceptor_##name : __libc_##name) arguments; \
  }

extern "C" {

REPLACE(malloc, (size_t bytes), (bytes))
REPLACE(calloc, (size_t count, size_t bytes), (count, bytes))
REPLACE(realloc, (void* memory, size_t bytes), (memory, bytes))
REPLACE(memalign, (size_t alignment, size_t bytes), (alignment, bytes))

[[gnu::weak]] decltype(mmap) __interceptor_mmap;

[[gnu::visibility("default")]] UNCHECKED void* mmap(void* address, size_t bytes, int protection,
                                                    int flags, int file, off_t offset) noexcept {
  if (Fails()) return MAP_FAILED;
  if (__interceptor_mmap != nullptr) {
    return __interceptor_mmap(address, bytes, protection, flags, file, offset);
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, bytes, protection, flags, file, offset));
}

}  // extern "C"
// NOLINTEND(bugprone-*,readability-*)

// A sanitizer's own operators would not call malloc().
void* operator new(std::size_t bytes) { return OrThrow(std::malloc(bytes)); }
void* operator new[](std::size_t bytes) { return OrThrow(std::malloc(bytes)); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes);
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return OrThrow(memalign(static_cast<std::size_t>(alignment), bytes));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete[](void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete[](void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

namespace kimi::test {

FailingMemory::FailingMemory(std::int64_t first, std::int64_t count) {
  failed = false;
  to_pass = first;
  __atomic_store_n(&owner, gettid(), __ATOMIC_RELAXED);
  __atomic_store_n(&to_fail, count, __ATOMIC_SEQ_CST);
}

FailingMemory::~FailingMemory() { __atomic_store_n(&to_fail, 0, __ATOMIC_SEQ_CST); }

bool FailingMemory::has_failed() { return __atomic_load_n(&failed, __ATOMIC_RELAXED); }

}  // namespace kimi::test
