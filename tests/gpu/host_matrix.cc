#include "gpu/host_matrix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

namespace kimi::gpu_check {
namespace {

// The low bytes hold `value`, cut short. It must be positive, and normal in `type`.
std::uint32_t BitsOf(float value, Encoding type) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (type == Encoding::kF16) return (bits >> 13) - (112 << 10);
  return type == Encoding::kBf16 ? bits >> 16 : bits;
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
  name += InfoOf(scales->encoding).name;
  return scales->first_row == 0 ? name : name + "-from" + std::to_string(scales->first_row);
}

std::vector<Format> AllFormats() {
  using enum Encoding;
  std::vector<Format> formats(test::kEncodings.begin(), test::kEncodings.end());
  for (const ScaleLayout& layout :
       {ScaleLayout{kF32, 1, 32}, {kBf16, 1, 8}, {kF16, 1, 128}, {kBf16, 1, 0}}) {
    formats.emplace_back(kInt4, layout);
  }
  for (const ScaleLayout& layout :
       {ScaleLayout{kF32, 128, 128, 117}, {kBf16, 16, 64}, {kF16, 5, 12, 3}, {kF32, 0, 0}}) {
    formats.emplace_back(kFp8, layout);
  }
  return formats;
}

HostMatrix::HostMatrix(Random& random, const Format& format, Index rows, Index cols)
    : drawn_(random, format.encoding, rows, cols), view_(drawn_.view()) {
  if (format.scales) DrawScales(random, *format.scales);
}

void HostMatrix::DrawScales(Random& random, const ScaleLayout& layout) {
  const Index scale_bytes = InfoOf(layout.encoding).block_bytes;
  ScaleGrid& grid = view_.scales;
  grid = {.encoding = layout.encoding,
          .tile_rows = layout.tile_rows == 0 ? view_.rows : layout.tile_rows,
          .tile_cols = layout.tile_cols == 0 ? view_.cols : layout.tile_cols,
          .first_row = layout.first_row};
  grid.row_bytes = CeilDiv(view_.cols, grid.tile_cols) * scale_bytes;
  scales_.resize(CeilDiv(grid.first_row + view_.rows, grid.tile_rows) * grid.row_bytes);
  grid.data = scales_.data();

  const float codes = view_.encoding == Encoding::kFp8 ? 100 : 5;
  const float size = 1 / (codes * std::sqrt(static_cast<float>(view_.cols)));
  std::uint8_t* out = scales_.data();
  for (const float value : RandomFloats(random, std::ssize(scales_) / scale_bytes)) {
    const std::uint32_t bits = BitsOf((1.5F + value / 2) * size, layout.encoding);
    std::memcpy(out, &bits, scale_bytes);
    out += scale_bytes;
  }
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
  payload_ = std::move(payload);
  view_.data = payload_.data();
}

void HostMatrix::Repeat(Index rows) {
  payload_ = Cycle(view_.Payload(), rows * view_.row_bytes);
  view_.data = payload_.data();
  if (ScaleGrid& grid = view_.scales; grid.data != nullptr) {
    scales_ = Cycle(view_.ScaleBytes(), CeilDiv(rows, grid.tile_rows) * grid.row_bytes);
    grid.data = scales_.data();
  }
  view_.rows = rows;
}

}  // namespace kimi::gpu_check
