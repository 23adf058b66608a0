#include "data_url.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>

namespace kimi::cli::server {
namespace {

constexpr std::uint8_t kNoDigit = 64;

constexpr auto kDigits = [] {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::array<std::uint8_t, 256> digits{};
  digits.fill(kNoDigit);
  for (std::size_t i = 0; i < kAlphabet.size(); ++i) {
    digits[static_cast<unsigned char>(kAlphabet[i])] = static_cast<std::uint8_t>(i);
  }
  return digits;
}();

}  // namespace

std::optional<std::string> DecodeDataUrl(std::string_view url) {
  // The type may have a comma of its own, in a list of codecs.
  constexpr std::string_view kMarker = ";base64,";
  const auto marker =
      std::ranges::search(url, kMarker, {}, [](unsigned char c) { return std::tolower(c); });
  if (marker.empty()) return std::nullopt;
  url = {marker.end(), url.end()};
  url = url.substr(0, url.find_last_not_of("=\r\n") + 1);

  std::string bytes;
  bytes.reserve(url.size() / 4 * 3 + 2);
  std::uint32_t bits = 0;
  int held = 0;
  for (const char c : url) {
    if (c == '\n' || c == '\r') continue;  // base64(1) breaks its lines.
    const std::uint8_t digit = kDigits[static_cast<unsigned char>(c)];
    if (digit == kNoDigit) return std::nullopt;
    bits = bits << 6 | digit;
    held += 6;
    if (held < 8) continue;
    held -= 8;
    bytes += static_cast<char>(bits >> held);
  }
  return bytes;
}

}  // namespace kimi::cli::server
