// Makes allocations fail. It replaces malloc() and its kin, operator new and mmap() in the whole
// program, and hands on to a sanitizer's if there is one.
#pragma once

#include <cstdint>

namespace kimi::test {

// While it lives, `count` allocations fail, starting with number `first`.
class FailingMemory {
 public:
  FailingMemory(std::int64_t first, std::int64_t count);
  FailingMemory(const FailingMemory&) = delete;
  FailingMemory& operator=(const FailingMemory&) = delete;
  ~FailingMemory();

  static bool has_failed();
};

}  // namespace kimi::test
