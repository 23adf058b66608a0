#include "encoding/matrix.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "encoding/decoders.h"

namespace kimi {
namespace {

struct Codec {
  Encoding encoding;
  EncodingInfo info;
  void (*decode_block)(const std::uint8_t* block, float* out);
};

constexpr auto kCodecs = std::to_array<Codec>({
    {Encoding::kF32, {"F32", 1, 4}, decoders::F32},
    {Encoding::kF16, {"F16", 1, 2}, decoders::F16},
    {Encoding::kBf16, {"BF16", 1, 2}, decoders::Bf16},
    {Encoding::kFp8, {"FP8", 1, 1}, decoders::Fp8},
    {Encoding::kInt4, {"INT4", 2, 1}, decoders::Int4},
    {Encoding::kQ4_0, {"Q4_0", 32, 18}, decoders::Q4_0},
    {Encoding::kQ5_0, {"Q5_0", 32, 22}, decoders::Q5_0},
    {Encoding::kQ8_0, {"Q8_0", 32, 34}, decoders::Q8_0},
    {Encoding::kQ2K, {"Q2_K", 256, 84}, decoders::Q2K},
    {Encoding::kQ3K, {"Q3_K", 256, 110}, decoders::Q3K},
    {Encoding::kQ4K, {"Q4_K", 256, 144}, decoders::Q4K},
    {Encoding::kQ5K, {"Q5_K", 256, 176}, decoders::Q5K},
    {Encoding::kQ6K, {"Q6_K", 256, 210}, decoders::Q6K},
});

constexpr const Codec& CodecOf(Encoding encoding) {
  return kCodecs[static_cast<std::size_t>(encoding)];
}

static_assert(std::all_of(kCodecs.begin(), kCodecs.end(),
                          [](const Codec& codec) { return &CodecOf(codec.encoding) == &codec; }),
              "the table must be in the order of the enum");

void ApplyScales(const ScaleGrid& grid, Index row, Index first_col, std::span<float> values) {
  const Codec& codec = CodecOf(grid.encoding);
  const std::uint8_t* scales = grid.Row(row);
  for (Index i = 0; i < std::ssize(values);) {
    const Index tile = (first_col + i) / grid.tile_cols;
    const Index end = std::min((tile + 1) * grid.tile_cols - first_col, std::ssize(values));
    float scale = 0;
    codec.decode_block(scales + tile * codec.info.block_bytes, &scale);
    for (; i < end; ++i) values[i] *= scale;
  }
}

}  // namespace

Matrix Matrix::Rows(Index first, Index count) const {
  assert(first >= 0 && count >= 0 && first + count <= rows);
  Matrix view = *this;
  view.rows = count;
  view.data = Row(first);
  if (scales.data != nullptr) {
    view.scales.data = scales.Row(first);
    view.scales.first_row = (scales.first_row + first) % scales.tile_rows;
  }
  return view;
}

std::span<const std::uint8_t> Matrix::Payload() const { return {data, Row(rows)}; }

std::span<const std::uint8_t> Matrix::ScaleBytes() const {
  if (scales.data == nullptr || empty()) return {};
  return {scales.data, scales.Row(rows - 1) + scales.row_bytes};
}

const EncodingInfo& InfoOf(Encoding encoding) { return CodecOf(encoding).info; }

Matrix MakeMatrix(Encoding encoding, Index rows, Index cols, const void* data) {
  const EncodingInfo& info = InfoOf(encoding);
  assert(cols % info.block_cols == 0);
  return {.encoding = encoding,
          .rows = rows,
          .cols = cols,
          .data = static_cast<const std::uint8_t*>(data),
          .row_bytes = cols / info.block_cols * info.block_bytes};
}

void Decode(const Matrix& matrix, Index row, Index first_col, std::span<float> out) {
  const Codec& codec = CodecOf(matrix.encoding);
  const EncodingInfo& info = codec.info;
  assert(row >= 0 && row < matrix.rows && first_col + std::ssize(out) <= matrix.cols);
  assert(first_col % info.block_cols == 0 && std::ssize(out) % info.block_cols == 0);

  const std::uint8_t* block = matrix.Row(row) + first_col / info.block_cols * info.block_bytes;
  for (Index i = 0; i < std::ssize(out); i += info.block_cols, block += info.block_bytes) {
    codec.decode_block(block, &out[i]);
  }
  if (matrix.scales.data != nullptr) ApplyScales(matrix.scales, row, first_col, out);
}

}  // namespace kimi
