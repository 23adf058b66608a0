#include "base/blake2b.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <vector>

namespace kimi {
namespace {

// From Python: hashlib.blake2b(bytes(i % 251 for i in range(n)), digest_size=32).hexdigest()
TEST(Blake2b, AgreesWithHashlibHoweverTheInputIsCut) {
  const std::pair<std::size_t, const char*> cases[] = {
      {0, "0e5751c026e543b2e8ab2eb06099daa1d1e5df47778f7787faab45cdf12fe3a8"},
      {3, "3d8c3d594928271f44aad7a04b177154806867bcf918e1549c0bc16f9da2b09b"},
      {127, "f2fe67ff342e21b8f45e8f2e0bcd1d9243245d50ee6c78042e9c491388791c72"},
      {128, "c3582f71ebb2be66fa5dd750f80baae97554f3b015663c8be377cfcb2488c1d1"},
      {129, "f7f3c46ba2564ff4c4c162da1f5b605f9f1c4aa6a20652a9f9a337c1a2f5b9c9"},
      {256, "582f782226018ec33076bd8d1c42413530ac7e1126260ffc0f306ba3befc3f24"},
      {1000, "b372d0608f720c8c3dd41e9c8eecb10143b41abe520b616607e754bf79c08331"},
  };
  for (const auto& [size, expected] : cases) {
    std::vector<std::byte> bytes(size);
    for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i % 251);
    for (const std::size_t piece : {1, 50, 128, 1000}) {
      Blake2b hash;
      for (std::size_t at = 0; at < size; at += piece) {
        hash.Add(std::span(bytes).subspan(at, std::min(piece, size - at)));
      }
      std::string hex;
      for (const std::uint8_t byte : hash.Finish()) hex += fmt::format("{:02x}", byte);
      EXPECT_EQ(hex, expected) << size << " bytes in pieces of " << piece;
    }
  }
}

}  // namespace
}  // namespace kimi
