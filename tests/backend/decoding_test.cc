// What is peculiar to some encodings: their reference values, layouts of scales and extreme scales.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/backend_suite.h"
#include "encoding/cubic.h"
#include "support/reference_matrices.h"

namespace kimi::test {
namespace {

std::vector<float> AllRows(Backend& backend, const Matrix& matrix) {
  std::vector<TokenId> rows(matrix.rows);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<float> values(matrix.rows * matrix.cols);
  backend.Embed({matrix, rows.data(), matrix.rows, values.data()});
  return values;
}

// The weights as products see them, found by multiplying with `inputs` unit vectors at a time.
std::vector<float> Probed(Backend& backend, const Matrix& matrix, Index inputs) {
  std::vector<float> values(matrix.rows * matrix.cols);
  std::vector<float> out(inputs * matrix.rows);
  for (Index first = 0; first < matrix.cols; first += inputs) {
    const Index count = std::min(inputs, matrix.cols - first);
    std::vector<float> x(count * matrix.cols);
    for (Index i = 0; i < count; ++i) x[i * matrix.cols + first + i] = 1;
    backend.Linear({matrix, x.data(), count, out.data()});
    for (Index i = 0; i < count * matrix.rows; ++i) {
      values[i % matrix.rows * matrix.cols + first + i / matrix.rows] = out[i];
    }
  }
  return values;
}

TEST_P(BackendTest, ReferenceBlocksHaveTheirValues) {
  const std::vector<ReferenceMatrix> references = ReferenceBlocks();
  if (references.empty()) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
  const auto backend = Create({.hidden_size = 512}, 8);
  for (const ReferenceMatrix& reference : references) {
    EXPECT_EQ(AllRows(*backend, reference.matrix), reference.expected) << reference.name;
    for (const Index inputs : {1, 8}) {
      EXPECT_LT(RelativeError(Probed(*backend, reference.matrix, inputs), reference.expected),
                kSameArithmetic)
          << reference.name << ", " << inputs << " inputs";
    }
  }
}

TEST_P(BackendTest, ReferenceCubicMatricesHaveTheirValuesAndCarriers) {
  const std::vector<ReferenceMatrix> references = ReferenceCubicMatrices();
  if (references.empty()) GTEST_SKIP() << "KIMI_REFERENCE_DATA is not set";
  const auto backend = Create({.hidden_size = 1024}, 8);
  for (const auto& [name, matrix, expected, carriers, owner] : references) {
    const bool carries = GetParam().precision == Precision::kFast && matrix.cols % 32 == 0;
    const std::vector<float> decoded = AllRows(*backend, matrix);
    const std::vector<float> probed[] = {Probed(*backend, matrix, 1), Probed(*backend, matrix, 8)};
    for (Index i = 0; i < std::ssize(expected); ++i) {
      const float scale = CubicTileAt(matrix, i / matrix.cols, i % matrix.cols).scale;
      ASSERT_NEAR(decoded[i], expected[i], 1e-6 * std::abs(scale)) << name << " at " << i;
      const float want = carries ? scale * static_cast<float>(carriers[i]) / 127 : expected[i];
      for (const std::vector<float>& got : probed) {
        ASSERT_NEAR(got[i], want, 1e-6 * std::abs(scale)) << name << " at " << i;
      }
    }
  }
}

TEST_P(BackendTest, LinearTakesEveryLayoutOfScales) {
  using enum Encoding;
  struct Case {
    Encoding encoding;
    Index cols;
    ScaleLayout layout;
  };
  const auto backend = Create({.hidden_size = 768}, 16);
  for (const auto& [encoding, cols, layout] :
       std::initializer_list<Case>{{kInt4, 256, {ScaleType::kBf16, 1, 64}},
                                   {kFp8, 256, {ScaleType::kF32, 128, 256}},
                                   {kFp8, 416, {ScaleType::kF32, 1, 416}},
                                   {kFp8, 384, {ScaleType::kBf16, 1, 384}},
                                   {kFp8, 416, {ScaleType::kBf16, 16, 128, 5}},
                                   {kFp8, 416, {ScaleType::kF16, 16, 64}},
                                   {kCubic2, 768, {ScaleType::kF32, 1, 256}},
                                   {kCubic3, 768, {ScaleType::kF32, 1, 512}},
                                   {kCubic3, 768, {ScaleType::kF32, 2, 256, 1}},
                                   {kCubic4, 768, {ScaleType::kF32, 1, 384}},
                                   {kCubic4, 512, {ScaleType::kI8, 1, 256}},
                                   {kCubic5, 288, {ScaleType::kE5m9, 4, 64}},
                                   {kCubic6, 96, {ScaleType::kI8, 8, 1}},
                                   {kCubic7, 203, {ScaleType::kF32, 1, 64}}}) {
    const RandomMatrix stored(random_, encoding, 43, cols, 1, layout);
    const Matrix weights = stored.view().Rows(3, 40);
    for (const Index rows : {1, 6, 16}) {
      const std::vector<float> x = RandomFloats(random_, rows * cols);
      std::vector<float> got(rows * weights.rows);
      backend->Linear({weights, x.data(), rows, got.data()});
      EXPECT_LT(RelativeError(got, Product(weights, x)), kSameArithmetic)
          << InfoOf(encoding).name << " with " << NameOf(layout.type) << " scales for "
          << layout.tile_rows << " x " << layout.tile_cols << ", " << rows << " rows";
    }
  }
}

// Each of the quantisers' curves has its own row. With a = 1.5 and b = 0.25, a level is a tie.
TEST_P(BackendTest, CubicCarriersRoundAlikeOnTies) {
  constexpr std::uint16_t kA[] = {0x3400, 0x3800, 0x3A00, 0x3C00, 0x3D00, 0x3E00};
  constexpr std::uint16_t kB[] = {0xBA00, 0xB400, 0, 0x3400, 0x3A00};
  std::vector<std::uint16_t> curves(60);
  for (int i = 0; i < 30; ++i) curves[i] = kA[i / 5], curves[30 + i] = kB[i % 5];
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(curves.data());
  for (const int bits : {3, 4}) {
    const RandomMatrix stored(random_, CubicEncoding(bits), 30, 256);
    Matrix weights = stored.view();
    weights.curves = {bytes, bytes + 60, 2};
    const std::vector<float> x = RandomFloats(random_, 256);
    std::vector<float> got(30);
    Create({.hidden_size = 256}, 1)->Linear({weights, x.data(), 1, got.data()});
    EXPECT_LT(RelativeError(got, Product(weights, x)), kSameArithmetic) << bits << " bits";
  }
}

// Row i has byte i in column i % 128, and zeros.
TEST_P(BackendTest, EveryFp8ByteDecodesExactly) {
  RandomMatrix stored(random_, Encoding::kFp8, 256, 128);
  for (int i = 0; i < 256 * 128; ++i) stored.data()[i] = i % 128 == i / 128 % 128 ? i / 128 : 0;
  const auto backend = Create({.hidden_size = 128}, 256);
  const std::vector<float> want = AllRows(reference_, stored.view());
  for (const auto& got : {AllRows(*backend, stored.view()), Probed(*backend, stored.view(), 1)}) {
    for (int byte = 0; byte < 256; ++byte) {
      const int at = byte * 128 + byte % 128;
      EXPECT_TRUE(byte % 128 == 127 ? std::isnan(got[at]) : got[at] == want[at]) << byte;
    }
  }
}

TEST_P(BackendTest, EveryScaleByteOfFp4DecodesExactly) {
  for (const Encoding encoding : {Encoding::kMxfp4, Encoding::kNvfp4}) {
    const RandomMatrix stored(random_, encoding, 1, encoding == Encoding::kMxfp4 ? 8192 : 4096);
    std::vector<std::uint8_t> scales(256);
    std::iota(scales.begin(), scales.end(), 0);
    Matrix matrix = stored.view();
    matrix.scales.data = scales.data();
    const std::vector<float> got = AllRows(*Create({}, 1), matrix);
    const std::vector<float> want = AllRows(reference_, matrix);
    for (Index i = 0; i < matrix.cols; ++i) {
      ASSERT_TRUE(std::isfinite(want[i]) ? got[i] == want[i] : !std::isfinite(got[i]))
          << InfoOf(encoding).name << ", scale byte " << i / matrix.scales.tile_cols;
    }
  }
}

}  // namespace
}  // namespace kimi::test
