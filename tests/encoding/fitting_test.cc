#include "encoding/fitting/fitting.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>
#include <vector>

#include "backend/cpu/kernels.h"
#include "encoding/cubic.h"

namespace kimi::test {
namespace {

using enum Encoding;
using Values = std::vector<float>;
using Bytes = std::vector<std::uint8_t>;

// Neither the blocks of a row nor all of them fill whole vectors.
constexpr Index kCols = 1536;
constexpr Index kRows = 11;

struct Type {
  Encoding encoding;
  double error;   // The most relative RMS error on Gaussian values.
  double helped;  // The most weighted error with importance, over that without.
  float range;
  Index group = 0;  // Of Cubic.
};

constexpr Type kTypes[] = {
    {kQ4_0, 0.0825, 0.8, 65504.0F * 8},      {kQ5_0, 0.0414, 0.78, 65504.0F * 16},
    {kQ8_0, 0.0051, 0.81, 65504.0F * 127},   {kIq4Nl, 0.0745, 0.74, 65504.0F * 127},
    {kMxfp4Blocks, 0.1133, 0.99, FLT_MAX},   {kQ2K, 0.262, 0.62, 65504.0F * 15},
    {kQ3K, 0.146, 0.76, 65504.0F * 64},      {kQ4K, 0.0704, 0.69, 65504.0F * 63},
    {kQ5K, 0.0343, 0.7, 65504.0F * 63},      {kQ6K, 0.0167, 0.7, 65504.0F * 2048},
    {kIq4Xs, 0.0749, 0.74, 65504.0F * 2048}, {kCubic2, 0.428, 0.85, FLT_MAX, 32},
    {kCubic3, 0.167, 0.64, FLT_MAX, 24},     {kCubic4, 0.0906, 0.76, FLT_MAX, 96},
};

// Box and Muller's method, since the library's distributions differ from one to another.
Values Gaussian(Index count, float deviation, unsigned seed = 1) {
  std::mt19937 random(seed);
  const auto uniform = [&] { return (static_cast<double>(random()) + 0.5) * 0x1p-32; };
  Values values(count);
  for (float& value : values) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = static_cast<float>(deviation * radius * std::cos(2 * M_PI * uniform()));
  }
  return values;
}

// Over about five orders of magnitude.
Values Importance() {
  Values importance = Gaussian(kCols, 2, 2);
  for (float& value : importance) value = std::exp(value);
  return importance;
}

double RelativeError(const Values& values, const Values& decoded, const Values& importance = {}) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double weight = importance.empty() ? 1 : importance[i % kCols];
    const double value = values[i];
    error += weight * (value - decoded[i]) * (value - decoded[i]);
    size += weight * value * value;
  }
  return std::sqrt(error / size);
}

// Rows of kCols values, fitted.
class Fitted {
 public:
  Fitted(InstructionSet set, const Type& type, const Values& values, const Values& importance = {})
      : matrix_(MakeMatrix(type.encoding, std::ssize(values) / kCols, kCols, nullptr)),
        codes_(1 + matrix_.rows * matrix_.row_bytes) {
    matrix_.data = &codes_[1];  // Not aligned.
    const FitInput input{values.data(), matrix_.rows, kCols,
                         importance.empty() ? nullptr : importance.data()};
    if (type.group == 0) {
      ok_ = Fit(set, type.encoding, input, &codes_[1]);
      return;
    }
    const Index groups = kCols / type.group;
    scales_.resize(matrix_.rows * groups);
    a_.resize(scales_.size());
    b_.resize(scales_.size());
    FitCubic(
        set, input,
        {CubicBits(type.encoding), type.group, &codes_[1], scales_.data(), a_.data(), b_.data()});
    const auto bytes = [](const auto& v) {
      return reinterpret_cast<const std::uint8_t*>(v.data());
    };
    matrix_.scales = {.data = bytes(scales_), .row_bytes = 4 * groups, .tile_cols = type.group};
    matrix_.curves = {bytes(a_), bytes(b_), 2 * groups};
  }

  bool ok() const { return ok_; }
  const Matrix& matrix() const { return matrix_; }

  Values Decoded() const {
    EXPECT_TRUE(ok_);
    Values values(matrix_.rows * kCols);
    for (Index row = 0; row < matrix_.rows; ++row) {
      Decode(matrix_, row, 0, std::span(values).subspan(row * kCols, kCols));
    }
    return values;
  }

 private:
  Matrix matrix_;
  Bytes codes_;
  Values scales_;
  std::vector<std::uint16_t> a_;
  std::vector<std::uint16_t> b_;
  bool ok_ = true;
};

class Fitting : public testing::TestWithParam<InstructionSet> {
 protected:
  static Values RoundTrip(const Type& type, const Values& values, const Values& importance = {}) {
    return Fitted(GetParam(), type, values, importance).Decoded();
  }

  static double ErrorOf(const Type& type, const Values& values, const Values& importance = {}) {
    return RelativeError(values, RoundTrip(type, values, importance), importance);
  }

  static std::string_view Name(const Type& type) { return InfoOf(type.encoding).name; }

  const Values gaussian_ = Gaussian(kRows * kCols, 0.02);
};

TEST(CanFit, NamesWhatFitWrites) {
  const Values values(256, 1);
  Bytes out(4 * values.size());
  int count = 0;
  for (int i = 0; i < kEncodingCount; ++i) {
    const auto encoding = static_cast<Encoding>(i);
    EXPECT_EQ(Fit(InstructionSet::kGeneric, encoding, {values.data(), 1, 256, nullptr}, out.data()),
              CanFit(encoding));
    count += CanFit(encoding);
  }
  EXPECT_EQ(count, 14);
}

TEST_P(Fitting, FloatsRoundToNearestEven) {
  EXPECT_EQ(RoundTrip({kF32}, gaussian_), gaussian_);
  for (const Encoding encoding : {kF16, kBf16}) {
    const auto widen = encoding == kF16 ? F16ToFloat : Bf16ToFloat;
    const int last = encoding == kF16 ? 0x7BFF : 0x7F7F;
    // Every finite value, and what lies around the middle of each gap.
    Values values = {widen(last)};
    std::vector<std::uint16_t> expected = {static_cast<std::uint16_t>(last)};
    for (int bits = 0; bits < last; ++bits) {
      const int low = bits | (bits % 3 == 0 ? 0x8000 : 0);
      const float middle = widen(low) + (widen(low + 1) - widen(low)) / 2;
      values.insert(values.end(), {widen(low), std::nextafter(middle, widen(low)), middle,
                                   std::nextafter(middle, widen(low + 1))});
      for (const int up : {0, 0, low & 1, 1}) expected.push_back(low + up);
    }
    std::vector<std::uint16_t> out(values.size());
    const auto fit = [&] {
      return Fit(GetParam(), encoding, {values.data(), 1, std::ssize(values), nullptr},
                 reinterpret_cast<std::uint8_t*>(out.data()));
    };
    ASSERT_TRUE(fit());
    EXPECT_TRUE(out == expected) << InfoOf(encoding).name;

    const float overflow = widen(last) + (widen(last) - widen(last - 1)) / 2;
    values.back() = -std::nextafter(overflow, 0.0F);
    EXPECT_TRUE(fit());
    EXPECT_EQ(out.back(), last | 0x8000);
    values.back() = -overflow;
    EXPECT_FALSE(fit());
  }
}

TEST_P(Fitting, ErrorsAreWithinBounds) {
  for (const Type& type : kTypes) EXPECT_LE(ErrorOf(type, gaussian_), type.error) << Name(type);
}

TEST_P(Fitting, ImportanceHelps) {
  const Values importance = Importance();
  for (const Type& type : kTypes) {
    const double without = RelativeError(gaussian_, RoundTrip(type, gaussian_), importance);
    EXPECT_LE(ErrorOf(type, gaussian_, importance) / without, type.helped) << Name(type);
  }
}

TEST_P(Fitting, OnlyRatiosOfImportanceMatter) {
  const Values importance = Importance();
  for (const Type& type : kTypes) {
    const Values usual = RoundTrip(type, gaussian_, importance);
    for (const float factor : {0x1p-100F, 0x1p110F}) {
      Values scaled = importance;
      for (float& value : scaled) value *= factor;
      EXPECT_TRUE(RoundTrip(type, gaussian_, scaled) == usual) << Name(type);
    }
    for (const float all : {0.0F, FLT_TRUE_MIN, FLT_MAX}) {
      EXPECT_LE(RelativeError(gaussian_, RoundTrip(type, gaussian_, Values(kCols, all))),
                type.error)
          << Name(type) << " " << all;
    }
  }
}

TEST_P(Fitting, ColumnsWithoutImportanceAreStillFitted) {
  Values importance(kCols);
  for (Index col = 0; col < kCols; col += 41) importance[col] = 1;
  for (const Type& type : kTypes) {
    EXPECT_LE(RelativeError(gaussian_, RoundTrip(type, gaussian_, importance)), 2 * type.error)
        << Name(type);
  }
}

TEST_P(Fitting, RowsAreIndependent) {
  for (const Type& type : kTypes) {
    for (const Values& importance : {Values(), Importance()}) {
      const Values together = RoundTrip(type, gaussian_, importance);
      for (const auto& [first, end] : {std::pair(0, 1), std::pair(1, 4), std::pair(10, 11)}) {
        const auto rows = [&](const Values& all) {
          return Values(all.begin() + first * kCols, all.begin() + end * kCols);
        };
        EXPECT_TRUE(RoundTrip(type, rows(gaussian_), importance) == rows(together)) << Name(type);
      }
    }
  }
}

TEST_P(Fitting, FittingAgainLosesLittle) {
  for (const Type& type : kTypes) {
    const double error = ErrorOf(type, RoundTrip(type, gaussian_));
    EXPECT_LE(error, type.encoding == kMxfp4Blocks ? 0 : type.error / 5) << Name(type);
  }
}

TEST_P(Fitting, FindsTheGridOfInt4) {
  Values values = gaussian_;
  for (Index first = 0; first < std::ssize(values); first += 32) {
    const std::span group(&values[first], 32);
    const float largest = std::abs(std::ranges::max(group, {}, fabsf));
    const float step = Bf16ToFloat(FloatToBf16(largest / 7));
    for (float& value : group) value = std::round(value / step) * step;
  }
  for (const Values& importance : {Values(), Importance()}) {
    EXPECT_EQ(ErrorOf({kQ4_0}, values, importance), 0);
    EXPECT_EQ(ErrorOf({kQ5_0}, values, importance), 0);
    EXPECT_LE(ErrorOf({kQ4K}, values, importance), 0.012);
  }
}

TEST_P(Fitting, ConstantsComeBack) {
  for (const Type& type : kTypes) {
    EXPECT_EQ(RoundTrip(type, Values(kCols)), Values(kCols)) << Name(type);
    for (const float value : {0.75F, -0.75F, 3000.0F, -0x1.8p-6F}) {
      const double bound = type.encoding == kMxfp4Blocks && value == 3000 ? 0.025 : 0.001;
      EXPECT_LE(ErrorOf(type, Values(kCols, value)), bound) << Name(type) << " " << value;
    }
  }
}

TEST_P(Fitting, ScalesMayBeSubnormal) {
  const Values values = Gaussian(kRows * kCols, 1e-4);
  for (const Type& type : kTypes) {
    // A scale of Q8_0 is then some 30 times the least binary16, and one of Q6_K hardly more than
    // it.
    EXPECT_LE(ErrorOf(type, values), 1.1 * type.error) << Name(type);
  }
}

// With every size of value and of importance, in a block and from one to the next.
TEST_P(Fitting, NothingBecomesInfinite) {
  std::mt19937 random(3);
  for (const Type& type : kTypes) {
    Values values = gaussian_;
    Values importance(kCols);
    for (float& value : importance)
      value = std::ldexp(1.0F, static_cast<int>(random() % 280) - 153);
    for (int i = 0, exponent = 0; float& value : values) {
      if (i % (1 << i / kCols) == 0) exponent = static_cast<int>(random() % 290) - 150;
      value = std::clamp(std::ldexp(value, exponent), -type.range, type.range);
      ++i;
    }
    for (const Values& weights : {Values(), importance}) {
      const Values decoded = RoundTrip(type, values, weights);
      EXPECT_TRUE(std::ranges::all_of(decoded, [](float v) { return std::isfinite(v); }))
          << Name(type);
      if (weights.empty()) {
        EXPECT_LT(RelativeError(values, decoded), 0.5) << Name(type);
      }
    }
  }
}

TEST_P(Fitting, RefusesWhatIsOutOfRange) {
  for (const Type& type : kTypes) {
    if (type.range == FLT_MAX) continue;
    for (const float sign : {1.0F, -1.0F}) {
      Values values(kCols, sign * type.range);
      EXPECT_LE(ErrorOf(type, values), 0.001) << Name(type);
      values.back() *= 1.001F;
      EXPECT_FALSE(Fitted(GetParam(), type, values).ok()) << Name(type);
    }
  }
}

// The bounds are the errors of the converter that made Kimi-K3-Cubic-2.5Bit.
TEST_P(Fitting, CubicIsAsGoodAsItsOwnConverter) {
  const Values values = Gaussian(256 * kCols, 0.02);
  for (const Type& type : {Type{.encoding = kCubic2, .error = 0.436, .group = 512},
                           Type{.encoding = kCubic3, .error = 0.209, .group = 512},
                           Type{.encoding = kCubic3, .error = 0.206, .group = 256},
                           Type{.encoding = kCubic4, .error = 0.109, .group = 512}}) {
    const Fitted fitted(GetParam(), type, values);
    EXPECT_LE(RelativeError(values, fitted.Decoded()), type.error) << Name(type);

    Values carried;
    std::vector<std::int8_t> carriers(type.group);
    for (Index at = 0; at < std::ssize(values); at += type.group) {
      DecodeCarriers(fitted.matrix(), at / kCols, at % kCols, carriers);
      const float step = CubicTileAt(fitted.matrix(), at / kCols, at % kCols).scale / 127;
      for (const std::int8_t carrier : carriers) carried.push_back(step * carrier);
    }
    EXPECT_LE(RelativeError(values, carried), type.error) << Name(type);
  }
}

TEST_P(Fitting, CubicCurvesRiseAndNoCodeIsReserved) {
  // Each row has heavier tails than the last. The first has two values.
  Values values = Gaussian(kRows * kCols, 1);
  for (Index i = 0; float& value : values) {
    const Index row = i++ / kCols;
    value = std::copysign(std::pow(std::abs(value), 0.5F * static_cast<float>(row)), value);
  }
  for (const int bits : {2, 3, 4}) {
    const int top = (1 << (bits - 1)) - 1;
    const Fitted fitted(GetParam(), {.encoding = CubicEncoding(bits), .group = 32}, values,
                        Importance());
    for (Index at = 0; at < std::ssize(values); at += 32) {
      const auto [scale, a, b] = CubicTileAt(fitted.matrix(), at / kCols, at % kCols);
      ASSERT_GT(scale, 0);
      for (int i = 0; i <= 64; ++i) {
        const float t = static_cast<float>(i) / 64;
        ASSERT_GT(a + t * (2 * b + 3 * t * (1 - a - b)), 0) << a << " " << b;
      }
      for (int code = 0; code < top; ++code) {
        ASSERT_LT(std::nearbyint(UnroundedCarrier(top, code, a, b)),
                  std::nearbyint(UnroundedCarrier(top, code + 1, a, b)));
      }
    }
    for (Index at = 0; at < std::ssize(values) * bits; at += bits) {
      int code = 0;
      for (int k = 0; k < bits; ++k) {
        code |= (fitted.matrix().data[(at + k) / 8] >> (at + k) % 8 & 1) << k;
      }
      ASSERT_NE(code, top + 1);
    }
  }
}

// kAvx512Bf16 has the kernels of kAvx512, and kNeon those of kGeneric.
std::vector<InstructionSet> Sets() {
  using enum InstructionSet;
  std::vector sets = {kGeneric, kAvx2, kAvx512};
  std::erase_if(sets, [](InstructionSet set) { return !cpu::KernelsFor(set).ok(); });
  return sets;
}

INSTANTIATE_TEST_SUITE_P(EachSet, Fitting, testing::ValuesIn(Sets()));

}  // namespace
}  // namespace kimi::test
