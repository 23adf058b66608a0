#include "cuda/placement.h"

#include <algorithm>
#include <cstring>

#include "backend/backend.h"
#include "cuda/kernels/layout.h"

namespace kimi::cuda {
namespace {

constexpr Index kStageBytes = Index{8} << 20;

// The rows of a matrix's separate scales, as a matrix.
Matrix ScaleMatrix(const Matrix& matrix) {
  const ScaleGrid& grid = matrix.scales;
  if (grid.data == nullptr) return {};
  return {.encoding = grid.encoding,
          .rows = CeilDiv(grid.first_row + matrix.rows, grid.tile_rows),
          .cols = CeilDiv(matrix.cols, grid.tile_cols),
          .data = grid.data,
          .row_bytes = grid.row_bytes};
}

// The placed view, but for its addresses.
Matrix PlacedShape(const Matrix& stored) {
  Matrix placed = stored;
  placed.row_bytes = LayoutOf(stored.encoding).RowBytes(stored.cols);
  if (stored.scales.data == nullptr) return placed;
  ScaleGrid& grid = placed.scales;
  if (stored.encoding == Encoding::kFp8) grid.encoding = Encoding::kF32;
  grid.row_bytes = RoundUp(LayoutOf(grid.encoding).BytesFor(ScaleMatrix(stored).cols), 16);

  // A tile that spans the matrix may as well be a power of two, which kernels can shift by.
  const auto widen = [](Index& tile, Index extent) {
    if (tile >= extent)
      tile = static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(extent)));
  };
  if (stored.encoding == Encoding::kFp8) {
    widen(grid.tile_rows, grid.first_row + stored.rows);
    widen(grid.tile_cols, stored.cols);
  }
  return placed;
}

Index PayloadBytes(const Matrix& placed) {
  return RoundUp(placed.rows * placed.row_bytes, kPlacementAlignment);
}

// Bytes `at` to `at + count` of a row whose blocks and end are padded with zeros.
void PadRow(const Matrix& stored, Index row, Index at, Index count, std::uint8_t* to) {
  const EncodingInfo& info = InfoOf(stored.encoding);
  const Index padded = LayoutOf(stored.encoding).block_bytes;
  const Index blocks =
      std::clamp<Index>((stored.cols / info.block_cols) - at / padded, 0, count / padded);
  const std::uint8_t* from = stored.Row(row) + at / padded * info.block_bytes;
  if (padded == info.block_bytes) {
    std::copy_n(from, blocks * padded, to);
  } else {
    for (Index block = 0; block < blocks; ++block) {
      std::uint8_t* end =
          std::copy_n(from + block * info.block_bytes, info.block_bytes, to + block * padded);
      std::fill_n(end, padded - info.block_bytes, 0);
    }
  }
  std::fill(to + blocks * padded, to + count, 0);
}

// Likewise for a row of floats that is widened to float32.
void WidenRow(const Matrix& stored, Index row, Index at, Index count, std::uint8_t* to) {
  auto* floats = reinterpret_cast<float*>(to);
  const Index first = std::min(at / 4, stored.cols);
  const Index values = std::min(stored.cols - first, count / 4);
  Decode(stored, row, first, {floats, floats + values});
  std::fill(floats + values, floats + count / 4, 0);
}

}  // namespace

Status Placer::Reserve() {
  for (Stage& stage : stages_) {
    KIMI_ASSIGN_OR_RETURN(stage.memory, AllocatePinned(kStageBytes, "loading weights"));
    KIMI_ASSIGN_OR_RETURN(stage.emptied, CreateEvent());
  }
  return {};
}

Index Placer::PlacedBytes(const Matrix& stored) {
  const Matrix placed = PlacedShape(stored);
  return PayloadBytes(placed) +
         RoundUp(ScaleMatrix(stored).rows * placed.scales.row_bytes, kPlacementAlignment);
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

  const Matrix scales = ScaleMatrix(stored);
  const auto fill = scales.encoding == placed.scales.encoding ? PadRow : WidenRow;
  placed.scales.data = payload + PayloadBytes(placed);
  CopyRows(payload + PayloadBytes(placed), scales.rows, placed.scales.row_bytes, 16,
           [&](auto... where) { fill(scales, where...); });
  return placed;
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
      for (Index row = 0; row < count; ++row) fill(first + row, at, length, staged + row * length);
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
