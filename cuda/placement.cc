#include "cuda/placement.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "backend/cuda_sizes.h"
#include "encoding/cubic.h"

namespace kimi::cuda {
namespace {

// Bytes `at` to `at + count` of a row that goes on with zeros.
void PadEnd(std::span<const std::uint8_t> row, Index at, Index count, std::uint8_t* to) {
  const auto rest = row.subspan(std::min(at, std::ssize(row)));
  std::fill(std::copy_n(rest.data(), std::min(std::ssize(rest), count), to), to + count, 0);
}

// Likewise for a row of weights, whose blocks may be padded too.
void PadRow(const Matrix& stored, Index row, Index at, Index count, std::uint8_t* to) {
  const EncodingInfo& info = InfoOf(stored.encoding);
  const Layout layout = LayoutOf(stored.encoding);
  const Index padded = layout.block_bytes;
  if (padded == info.block_bytes) {
    const Index bytes = CeilDiv(stored.cols * info.block_bytes, info.block_cols);
    return PadEnd(std::span(stored.Row(row), bytes), at, count, to);
  }
  const Index first = at / padded;
  const Index blocks = std::min(stored.cols / info.block_cols - first, count / padded);
  std::fill_n(to, count, 0);
  for (Index block = 0; block < blocks; ++block) {
    std::copy_n(stored.Row(row) + (first + block) * info.block_bytes, info.block_bytes,
                to + block * padded + layout.front_padding);
  }
}

// The bits of a value that binary16 holds exactly.
std::uint16_t ExactHalf(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const float magnitude = std::abs(value);
  std::uint32_t rest = std::isnan(value) ? 0x7E00 : 0x7C00;
  if (magnitude < 0x1p-14F) {
    rest = static_cast<std::uint32_t>(magnitude * 0x1p24F);
  } else if (std::isfinite(value)) {
    rest = ((bits & 0x7FFFFFFF) >> 13) - (112 << 10);
  }
  return static_cast<std::uint16_t>((bits >> 16 & 0x8000) | rest);
}

// Bytes `at` to `at + count` of a row of placed scales.
void PlaceScales(const Matrix& stored, Index tile_row, Index at, Index count, std::uint8_t* to) {
  const ScaleGrid& grid = stored.scales;
  const Scaling scaling = LayoutOf(stored.encoding).scaling;
  const std::uint8_t* from = grid.data + tile_row * grid.row_bytes;
  const Index each = ScaleBytesOf(grid.type);
  if (!scaling.widened()) return PadEnd(std::span(from, ScaleCols(stored) * each), at, count, to);

  const Index row = std::max<Index>(tile_row * grid.tile_rows - grid.first_row, 0);
  for (Index tile = at / scaling.bytes(); tile < (at + count) / scaling.bytes(); ++tile) {
    const float scale = ReadScale(grid.type, from + tile * each) * stored.factor;
    std::memcpy(to, &scale, sizeof(scale));
    if (scaling.curved) {
      const CubicTile cubic = CubicTileAt(stored, row, tile * grid.tile_cols);
      const std::array curve = {ExactHalf(cubic.a), ExactHalf(cubic.b)};
      std::memcpy(to + sizeof(scale), curve.data(), sizeof(curve));
    }
    to += scaling.bytes();
  }
}

}  // namespace

Status Placer::Reserve() {
  for (Stage& stage : stages_) {
    KIMI_ASSIGN_OR_RETURN(stage.memory, AllocatePinned(kStageBytes, "loading weights"));
    KIMI_ASSIGN_OR_RETURN(stage.emptied, CreateEvent());
  }
  return {};
}

Matrix Placer::Place(const Matrix& stored, void* memory) {
  if (stored.empty()) return {};
  Matrix placed = PlacedShape(stored);
  auto* payload = static_cast<std::uint8_t*>(memory);
  placed.data = payload;
  CopyRows(payload, stored.rows, placed.row_bytes,
           16 * Index{LayoutOf(stored.encoding).block_bytes},
           [&](auto... where) { PadRow(stored, where...); });
  if (stored.scales.data == nullptr) return placed;

  placed.scales.data = payload + PayloadBytes(placed);
  CopyRows(payload + PayloadBytes(placed), ScaleRows(stored), placed.scales.row_bytes, 16,
           [&](auto... where) { PlaceScales(stored, where...); });
  return placed;
}

void Placer::Copy(void* device, const void* host, Index bytes) {
  std::uint8_t* staged = Borrow(bytes);
  std::memcpy(staged, host, bytes);
  stream_.Copy(device, staged, bytes);
}

template <typename Body>
void Placer::ForEachRow(Index rows, Index row_bytes, const Body& body) const {
  constexpr Index kTaskBytes = 64 << 10;
  const Index step = workers_ ? CeilDiv(kTaskBytes, row_bytes) : rows;
  const auto task = [&](Index number) {
    for (Index row = number * step; row < std::min((number + 1) * step, rows); ++row) body(row);
  };
  if (rows <= step) return task(0);
  workers_(CeilDiv(rows, step), std::cref(task));
}

template <typename Fill>
void Placer::CopyRows(std::uint8_t* device, Index rows, Index pitch, Index unit, const Fill& fill) {
  const Index batch = std::max<Index>(kStageBytes / pitch, 1);
  const Index longest = pitch <= kStageBytes ? pitch : kStageBytes / unit * unit;
  for (Index first = 0; first < rows && stream_.ok(); first += batch) {
    const Index count = std::min(batch, rows - first);
    for (Index at = 0; at < pitch; at += longest) {
      const Index length = std::min(longest, pitch - at);
      std::uint8_t* staged = Borrow(count * length);
      ForEachRow(count, length,
                 [&](Index row) { fill(first + row, at, length, staged + row * length); });
      stream_.Copy(device + first * pitch + at, staged, count * length);
    }
  }
}

std::uint8_t* Placer::Borrow(Index bytes) {
  if (used_ + bytes > kStageBytes) {
    constexpr std::string_view kDoing = "cannot copy weights to the GPU";
    stream_.Check(cudaEventRecord(stages_[current_].emptied.get(), stream_.handle()), kDoing);
    current_ = 1 - current_;
    used_ = 0;
    stream_.Check(cudaEventSynchronize(stages_[current_].emptied.get()), kDoing);
  }
  used_ += bytes;
  return stages_[current_].memory.as<std::uint8_t>() + used_ - bytes;
}

}  // namespace kimi::cuda
