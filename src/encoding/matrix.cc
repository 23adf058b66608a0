#include "encoding/matrix.h"

#include <algorithm>
#include <array>
#include <cassert>

#include "encoding/cubic.h"
#include "encoding/decoders.h"

namespace kimi {
namespace {

struct Codec {
  Encoding encoding;
  EncodingInfo info;
  void (*decode_block)(const std::uint8_t* block, float* out);  // Null in Cubic.
};

constexpr auto kCodecs = std::to_array<Codec>({
    {Encoding::kF32, {"F32", 1, 4}, decoders::F32},
    {Encoding::kF16, {"F16", 1, 2}, decoders::F16},
    {Encoding::kBf16, {"BF16", 1, 2}, decoders::Bf16},
    {Encoding::kFp8, {"FP8", 1, 1}, decoders::Fp8},
    {Encoding::kInt4, {"INT4", 2, 1}, decoders::Int4},
    {Encoding::kMxfp4, {"MXFP4", 2, 1}, decoders::Fp4},
    {Encoding::kNvfp4, {"NVFP4", 2, 1}, decoders::Fp4},
    {Encoding::kW4A8, {"W4A8", 8, 4}, decoders::W4A8},
    {Encoding::kCubic1, {"CUBIC1", 8, 1}, nullptr},
    {Encoding::kCubic2, {"CUBIC2", 8, 2}, nullptr},
    {Encoding::kCubic3, {"CUBIC3", 8, 3}, nullptr},
    {Encoding::kCubic4, {"CUBIC4", 8, 4}, nullptr},
    {Encoding::kCubic5, {"CUBIC5", 8, 5}, nullptr},
    {Encoding::kCubic6, {"CUBIC6", 8, 6}, nullptr},
    {Encoding::kCubic7, {"CUBIC7", 8, 7}, nullptr},
    {Encoding::kCubic8, {"CUBIC8", 8, 8}, nullptr},
    {Encoding::kQ4_0, {"Q4_0", 32, 18}, decoders::Q4_0},
    {Encoding::kQ4_1, {"Q4_1", 32, 20}, decoders::Q4_1},
    {Encoding::kQ5_0, {"Q5_0", 32, 22}, decoders::Q5_0},
    {Encoding::kQ5_1, {"Q5_1", 32, 24}, decoders::Q5_1},
    {Encoding::kQ8_0, {"Q8_0", 32, 34}, decoders::Q8_0},
    {Encoding::kIq4Nl, {"IQ4_NL", 32, 18}, decoders::Iq4Nl},
    {Encoding::kMxfp4Blocks, {"MXFP4_GGUF", 32, 17}, decoders::Mxfp4Block},
    {Encoding::kNvfp4Blocks, {"NVFP4_GGUF", 64, 36}, decoders::Nvfp4Block},
    {Encoding::kQ1_0, {"Q1_0", 128, 18}, decoders::Q1_0},
    {Encoding::kQ2_0, {"Q2_0", 64, 18}, decoders::Q2_0},
    {Encoding::kQ2K, {"Q2_K", 256, 84}, decoders::Q2K},
    {Encoding::kQ3K, {"Q3_K", 256, 110}, decoders::Q3K},
    {Encoding::kQ4K, {"Q4_K", 256, 144}, decoders::Q4K},
    {Encoding::kQ5K, {"Q5_K", 256, 176}, decoders::Q5K},
    {Encoding::kQ6K, {"Q6_K", 256, 210}, decoders::Q6K},
    {Encoding::kIq4Xs, {"IQ4_XS", 256, 136}, decoders::Iq4Xs},
    {Encoding::kTq1_0, {"TQ1_0", 256, 54}, decoders::Tq1_0},
    {Encoding::kTq2_0, {"TQ2_0", 256, 66}, decoders::Tq2_0},
    {Encoding::kIq1S, {"IQ1_S", 256, 50}, decoders::Iq1S},
    {Encoding::kIq1M, {"IQ1_M", 256, 56}, decoders::Iq1M},
    {Encoding::kIq2Xxs, {"IQ2_XXS", 256, 66}, decoders::Iq2Xxs},
    {Encoding::kIq2Xs, {"IQ2_XS", 256, 74}, decoders::Iq2Xs},
    {Encoding::kIq2S, {"IQ2_S", 256, 82}, decoders::Iq2S},
    {Encoding::kIq3Xxs, {"IQ3_XXS", 256, 98}, decoders::Iq3Xxs},
    {Encoding::kIq3S, {"IQ3_S", 256, 110}, decoders::Iq3S},
});

constexpr const Codec& CodecOf(Encoding encoding) {
  return kCodecs[static_cast<std::size_t>(encoding)];
}

static_assert(kCodecs.size() == kEncodingCount);
static_assert(std::all_of(kCodecs.begin(), kCodecs.end(),
                          [](const Codec& codec) { return &CodecOf(codec.encoding) == &codec; }),
              "the table must be in the order of the enum");

void ApplyScales(const Matrix& matrix, Index row, Index first_col, std::span<float> values) {
  const ScaleGrid& grid = matrix.scales;
  for (Index i = 0; i < std::ssize(values);) {
    const Index tile = (first_col + i) / grid.tile_cols;
    const Index end = std::min((tile + 1) * grid.tile_cols - first_col, std::ssize(values));
    const float scale =
        ReadScale(grid.type, grid.Row(row) + tile * ScaleBytesOf(grid.type)) * matrix.factor;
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
    for (const std::uint8_t** part : {&view.curves.a, &view.curves.b}) {
      if (*part != nullptr) *part += scales.TileRow(first) * curves.row_bytes;
    }
  }
  return view;
}

std::array<std::span<const std::uint8_t>, 4> Matrix::Storage() const {
  if (empty()) return {};
  const auto part = [](const std::uint8_t* start, Index bytes) {
    return std::span(start, start == nullptr ? 0 : bytes);
  };
  const Index tile_rows = scales.TileRow(rows - 1) + 1;
  const Index curve_bytes =
      scales.type == ScaleType::kE5m9 ? BytesOf<std::uint16_t>(4) : tile_rows * curves.row_bytes;
  return {std::span(data, rows * row_bytes), part(scales.data, tile_rows * scales.row_bytes),
          part(curves.a, curve_bytes), part(curves.b, curve_bytes)};
}

Index Matrix::StoredBytes() const {
  Index bytes = 0;
  for (const auto part : Storage()) bytes += std::ssize(part);
  return bytes;
}

const EncodingInfo& InfoOf(Encoding encoding) { return CodecOf(encoding).info; }

Matrix MakeMatrix(Encoding encoding, Index rows, Index cols, const void* data) {
  const EncodingInfo& info = InfoOf(encoding);
  assert(cols % info.block_cols == 0 || CubicBits(encoding) > 0);
  return {.encoding = encoding,
          .rows = rows,
          .cols = cols,
          .data = static_cast<const std::uint8_t*>(data),
          .row_bytes = CeilDiv(cols * info.block_bytes, info.block_cols)};
}

void Decode(const Matrix& matrix, Index row, Index first_col, std::span<float> out) {
  assert(row >= 0 && row < matrix.rows && first_col + std::ssize(out) <= matrix.cols);
  if (CubicBits(matrix.encoding) > 0) return DecodeCubic(matrix, row, first_col, out);
  const Codec& codec = CodecOf(matrix.encoding);
  const EncodingInfo& info = codec.info;
  assert(first_col % info.block_cols == 0 && std::ssize(out) % info.block_cols == 0);

  const std::uint8_t* block = matrix.Row(row) + first_col / info.block_cols * info.block_bytes;
  for (Index i = 0; i < std::ssize(out); i += info.block_cols, block += info.block_bytes) {
    codec.decode_block(block, &out[i]);
  }
  if (matrix.scales.data != nullptr) {
    ApplyScales(matrix, row, first_col, out);
  } else if (matrix.factor != 1) {
    for (float& value : out) value *= matrix.factor;
  }
}

}  // namespace kimi
