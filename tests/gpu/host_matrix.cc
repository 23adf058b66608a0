#include "gpu/host_matrix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <iterator>
#include <span>

namespace kimi::gpu_check {
namespace {

std::optional<ScaleLayout> Resolve(std::optional<ScaleLayout> layout, Index rows, Index cols) {
  if (layout && layout->tile_rows == 0) layout->tile_rows = rows;
  if (layout && layout->tile_cols == 0) layout->tile_cols = cols;
  return layout;
}

// With `bits` significant bits.
float Truncated(float value, int bits) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & ~0U << (24 - bits));
}

std::vector<std::uint8_t> Cycle(std::span<const std::uint8_t> period, Index bytes) {
  std::vector<std::uint8_t> cycle;
  cycle.reserve(bytes);
  while (std::ssize(cycle) < bytes) {
    const Index count = std::min(std::ssize(period), bytes - std::ssize(cycle));
    cycle.insert(cycle.end(), period.begin(), period.begin() + count);
  }
  return cycle;
}

}  // namespace

std::string Format::Name() const {
  std::string name(InfoOf(encoding).name);
  if (!scales) return name;
  const auto side = [](Index size) { return size == 0 ? "all" : std::to_string(size); };
  name += "-" + side(scales->tile_rows) + "x" + side(scales->tile_cols) + "-";
  name += NameOf(scales->type);
  return scales->first_row == 0 ? name : name + "-from" + std::to_string(scales->first_row);
}

std::vector<Format> PublishedFormats() {
  std::vector<Format> formats;
  std::ranges::copy_if(test::kEncodings, std::back_inserter(formats), test::IsPublished);
  return formats;
}

std::vector<Format> AllFormats() {
  using enum ScaleType;
  std::vector<Format> formats(test::kEncodings.begin(), test::kEncodings.end());
  const auto add = [&](Encoding encoding, std::initializer_list<ScaleLayout> layouts) {
    for (const ScaleLayout& layout : layouts) formats.emplace_back(encoding, layout);
  };
  add(Encoding::kInt4, {{kF32, 1, 32}, {kBf16, 1, 8}, {kF16, 1, 128}, {kBf16, 1, 0}, {kI8, 2, 6}});
  add(Encoding::kFp8, {{kF32, 128, 128, 117},
                       {kBf16, 16, 64},
                       {kF16, 5, 12, 3},
                       {kF32, 0, 0},
                       {kF32, 1, 0},
                       {kE4m3, 1, 128}});
  add(Encoding::kMxfp4, {{kE5m9, 1, 32}});
  add(Encoding::kNvfp4, {{kE4m3, 3, 16, 1}});
  add(Encoding::kW4A8, {{kF32, 1, 64}});
  add(Encoding::kCubic2, {{kE5m9, 4, 256, 3}, {kI8, 1, 64}});
  add(Encoding::kCubic3, {{kF32, 1, 512}, {kI8, 2, 256}, {kE5m9, 8, 1, 5}});
  add(Encoding::kCubic4, {{kE5m9, 1, 256}, {kF32, 3, 10, 2}});
  return formats;
}

std::vector<Format> TypicalFormats() {
  using enum Encoding;
  return {kF32,  kBf16,   kFp8,    kInt4, kNvfp4,  kW4A8,
          kQ8_0, kCubic3, kCubic5, kQ4K,  kIq2Xxs, {kInt4, ScaleLayout{ScaleType::kF16, 1, 128}}};
}

Index NeededBytes(const Matrix& stored) {
  const auto parts = stored.Storage();
  return CubicBits(stored.encoding) > 2 ? stored.StoredBytes()
                                        : std::ssize(parts[0]) + std::ssize(parts[1]);
}

HostMatrix::HostMatrix(Random& random, const Format& format, Index rows, Index cols)
    : drawn_(random, format.encoding, rows, cols, 1, Resolve(format.scales, rows, cols)),
      view_(drawn_.view()) {
  if (view_.encoding == Encoding::kNvfp4 || view_.encoding == Encoding::kW4A8) {
    ShortenFactors(random);
  }
}

// Each matrix gets its own: 4, 5 or 6 quarters of a power of two. The other factors of a weight
// multiply to an odd part of at most 45 in NVFP4 and 49 in W4A8, so all stay below 256.
void HostMatrix::ShortenFactors(Random& random) {
  view_.factor = Truncated(view_.factor, 1) * static_cast<float>(4 + random() % 3) / 4;
  if (view_.scales.type != ScaleType::kF32) return;
  const auto drawn = view_.Storage()[1];
  std::vector<std::uint8_t>& scales = storage_[1];
  scales.resize(drawn.size());
  for (std::size_t at = 0; at < scales.size(); at += sizeof(float)) {
    const float scale = Truncated(LoadUnaligned<float>(&drawn[at]), 3);
    std::memcpy(&scales[at], &scale, sizeof(scale));
  }
  view_.scales.data = scales.data();
}

void HostMatrix::Coarsen(float step) {
  std::vector<std::uint8_t> payload;
  std::vector<float> values(view_.cols);
  for (Index row = 0; row < view_.rows; ++row) {
    Decode(view_, row, 0, values);
    for (const float value : values) {
      const std::uint16_t bits = FloatToBf16(std::round(value / step) * step);
      payload.insert(payload.end(),
                     {static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(bits >> 8)});
    }
  }
  storage_[0] = std::move(payload);
  view_.data = storage_[0].data();
}

void HostMatrix::Repeat(Index rows) {
  const auto periods = view_.Storage();
  view_.rows = rows;
  const auto wholes = view_.Storage();
  const std::array starts = {&view_.data, &view_.scales.data, &view_.curves.a, &view_.curves.b};
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (periods[i].empty()) continue;
    storage_[i] = Cycle(periods[i], std::ssize(wholes[i]));
    *starts[i] = storage_[i].data();
  }
}

}  // namespace kimi::gpu_check
