#include "base/memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

namespace kimi {
namespace {

TEST(MemoryTest, MakeResidentTakesEveryPageAndChangesNothing) {
  constexpr Index kBytes = Index{8} << 20;
  const Buffer buffer = AllocateHost(kBytes, "a test").value();
  const auto absent_pages = [&] {
    std::vector<unsigned char> pages(kBytes / sysconf(_SC_PAGESIZE));
    EXPECT_EQ(mincore(buffer.as<void>(), kBytes, pages.data()), 0);
    return std::ranges::count_if(pages, [](unsigned char page) { return page % 2 == 0; });
  };
  *buffer.as<char>() = 7;
  EXPECT_GT(absent_pages(), 0);
  MakeResident(buffer.as<void>(), kBytes);
  EXPECT_EQ(absent_pages(), 0);
  EXPECT_EQ(*buffer.as<char>(), 7);
}

}  // namespace
}  // namespace kimi
