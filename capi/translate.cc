#include "translate.h"

#include <algorithm>
#include <cstring>

namespace kimi::capi {
namespace {

constexpr std::size_t kSizeField = sizeof(std::uint64_t);

std::uint64_t StructSize(const void* c_struct) {
  std::uint64_t size = 0;
  std::memcpy(&size, c_struct, sizeof size);
  return size;
}

// Every version of every struct is a whole number of words. The upper bound catches most sizes that
// were never set, before they are used to touch memory.
std::uint64_t CheckedStructSize(const void* c_struct, const char* name) {
  constexpr std::uint64_t kLargest = 4096;
  const std::uint64_t size = StructSize(c_struct);
  if (size < kSizeField || size > kLargest || size % kSizeField != 0) {
    Refuse(name, "has a struct_size of " + std::to_string(size) + "; set it to sizeof the struct");
  }
  return size;
}

}  // namespace

void Refuse(const char* name, std::string_view problem) {
  throw Error({ErrorCode::kInvalidArgument, std::string(name).append(" ").append(problem)});
}

void ReadStruct(const void* from, void* to, std::size_t known_size) {
  const std::uint64_t size = CheckedStructSize(from, "options");
  for (std::size_t offset = known_size; offset < size; ++offset) {
    if (static_cast<const char*>(from)[offset] != 0) {
      Refuse("options", "sets a field at byte " + std::to_string(offset) +
                            " that this version of libkimi does not have; clear it or upgrade");
    }
  }
  std::memcpy(to, from, std::min<std::uint64_t>(size, known_size));
}

void ClaimStruct(void* out) {
  const std::uint64_t size = CheckedStructSize(NotNull(out, "out"), "out");
  std::memset(static_cast<char*>(out) + kSizeField, 0, size - kSizeField);
}

void WriteStruct(const void* from, std::size_t known_size, void* out) noexcept {
  std::memcpy(static_cast<char*>(out) + kSizeField, static_cast<const char*>(from) + kSizeField,
              std::min<std::uint64_t>(StructSize(out), known_size) - kSizeField);
}

}  // namespace kimi::capi
