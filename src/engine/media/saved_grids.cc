#include "engine/media/saved_grids.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/errors.h"
#include "base/hash_map.h"
#include "checkpoint/fingerprint.h"

namespace kimi {

std::vector<std::byte> PackGrids(const Engine& engine, const GridSet& grids,
                                 std::span<TokenId> tokens) {
  std::vector<std::byte> bytes;
  if (grids.empty()) return bytes;
  const Checksum::Digest tower = Fingerprint(*engine.checkpoint().tower);
  PutNumbers(bytes, tower[0], tower[1]);
  HashMap<TokenId, TokenId> numbers;
  for (TokenId& token : tokens) {
    if (token >= 0) continue;
    const auto [number, added] = numbers.emplace(token, -1 - static_cast<TokenId>(numbers.size()));
    if (added) {
      const NamedGrid& grid = **grids.Find(token);
      PutNumbers(bytes, grid.shape.frames, grid.shape.rows, grid.shape.cols);
      const auto pixels = std::as_bytes(std::span(grid.pixels));
      bytes.insert(bytes.end(), pixels.begin(), pixels.end());
    }
    token = number->second;
  }
  return numbers.empty() ? std::vector<std::byte>() : bytes;
}

Result<std::vector<PreparedGrid>> UnpackGrids(const Engine& engine, std::span<const std::byte> bytes,
                                              std::span<const TokenId> tokens,
                                              std::string_view name) {
  const auto damaged = [&] {
    return DataLoss("{}: the saved session is damaged: its pictures do not match its tokens", name);
  };
  const Result<VisionPlan>& vision = engine.plan().vision;
  std::vector<PreparedGrid> grids;
  if (!bytes.empty()) {
    if (!vision.ok()) {
      return FailedPrecondition("{}: the saved session has pictures, but {}", name,
                                vision.status().message());
    }
    Checksum::Digest tower{};
    if (!TakeNumbers(bytes, tower[0], tower[1])) return damaged();
    if (tower != Fingerprint(*engine.checkpoint().tower)) {
      return FailedPrecondition(
          "{}: the session was saved with another vision tower; open the model with that", name);
    }
  }
  while (!bytes.empty()) {
    constexpr Index kMostSide = 1 << 16;
    GridShape shape;
    if (!TakeNumbers(bytes, shape.frames, shape.rows, shape.cols)) return damaged();
    const auto [least, most] = std::minmax({shape.frames, shape.rows, shape.cols});
    if (least < 1 || most > kMostSide || shape.rows % kMergeSide + shape.cols % kMergeSide != 0 ||
        shape.patches() > std::ssize(bytes) / vision->spec.patch_values()) {
      return damaged();
    }
    if (shape.patches() > vision->largest.patches || shape.tokens() > vision->largest.tokens) {
      return FailedPrecondition(
          "{}: the saved session has a picture of {} tokens, which is too large for the model as "
          "it was opened; raise image_tokens",
          name, shape.tokens());
    }
    const Index size = shape.patches() * vision->spec.patch_values();
    const auto* pixels = reinterpret_cast<const std::uint8_t*>(bytes.data());
    grids.push_back({shape, {pixels, pixels + size}});
    bytes = bytes.subspan(size);
  }
  const auto unknown = [&](TokenId token) { return token < -std::ssize(grids); };
  if (std::ranges::any_of(tokens, unknown)) return damaged();
  return grids;
}

}  // namespace kimi
