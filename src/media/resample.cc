// Maths:    one pass for each axis whose length changes, with the cubic kernel of a = -0.5,
//           stretched when shrinking. At an edge the weights that remain are renormalised.
// Numerics: weights in double, then in fixed point; each pass rounds to 8 bits.
// Memory:   the result of each pass, and a bounded number of filters, however long a side is.
#include "media/resample.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kimi {
namespace {

// Fixed point in two's complement. Unsigned, since the rounding of millions of taps can overflow.
using Fixed = std::uint32_t;
constexpr int kFractionBits = 22;
constexpr Fixed kHalf = 1 << (kFractionBits - 1);

std::uint8_t ToByte(Fixed sum) {
  return std::clamp(static_cast<std::int32_t>(sum) >> kFractionBits, 0, 255);
}

double Cubic(double x) {
  x = std::abs(x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// What one output takes from the inputs.
struct Filter {
  Filter(Index inputs, Index outputs, Index output) {
    const double ratio = static_cast<double>(inputs) / static_cast<double>(outputs);
    const double stretch = std::max(ratio, 1.0);
    const double step = 1 / stretch;
    const double centre = (static_cast<double>(output) + 0.5) * ratio;
    first = std::max<Index>(0, static_cast<Index>(std::floor(centre - 2 * stretch + 0.5)));
    const Index end = std::min(inputs, static_cast<Index>(std::floor(centre + 2 * stretch + 0.5)));

    const auto weight = [&](Index i) {
      return Cubic((static_cast<double>(i) - centre + 0.5) * step);
    };
    double total = 0;
    for (Index i = first; i < end; ++i) total += weight(i);
    taps.reserve(end - first);
    for (Index i = first; i < end; ++i) {
      const double scaled = weight(i) / total * (1 << kFractionBits);
      taps.push_back(static_cast<std::int32_t>(scaled + std::copysign(0.5, scaled)));
    }
  }

  Index first;
  std::vector<Fixed> taps;
};

// kLanes neighbouring bytes, whose inputs lie `stride` apart.
template <int kLanes>
void Apply(const Filter& filter, const std::uint8_t* in, Index stride, std::uint8_t* out) {
  std::array<Fixed, kLanes> sums;
  sums.fill(kHalf);
  in += filter.first * stride;
  for (std::size_t i = 0; i < filter.taps.size(); ++i) {
#pragma GCC unroll 4
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += filter.taps[i] * in[i * stride + lane];
  }
#pragma GCC unroll 4
  for (int lane = 0; lane < kLanes; ++lane) out[lane] = ToByte(sums[lane]);
}

template <int kChannels>
void FilterRows(const Image& image, Image& out) {
  constexpr std::size_t kMostTaps = 1 << 16;
  for (Index x = 0; x < out.width;) {
    const Index first = x;
    std::vector<Filter> filters;
    for (std::size_t taps = 0; x < out.width && taps < kMostTaps; ++x) {
      taps += filters.emplace_back(image.width, out.width, x).taps.size();
    }
    for (Index y = 0; y < out.height; ++y) {
      const std::uint8_t* from = image.at(0, y);
      std::uint8_t* to = out.at(first, y);
      for (const Filter& filter : filters) {
        Apply<kChannels>(filter, from, kChannels, to);
        to += kChannels;
      }
    }
  }
}

Image WithWidth(const Image& image, Index width) {
  Image out({width, image.height}, image.channels);
  (image.has_alpha() ? FilterRows<4> : FilterRows<3>)(image, out);
  return out;
}

Image WithHeight(const Image& image, Index height) {
  constexpr int kLanes = 64;
  Image out({image.width, height}, image.channels);
  const Index bytes = image.row_bytes();
  for (Index y = 0; y < height; ++y) {
    const Filter filter(image.height, height, y);
    const std::uint8_t* from = image.at(0, 0);
    std::uint8_t* to = out.at(0, y);
    Index i = 0;
    for (; i + kLanes <= bytes; i += kLanes) Apply<kLanes>(filter, from + i, bytes, to + i);
    for (; i < bytes; ++i) Apply<1>(filter, from + i, bytes, to + i);
  }
  return out;
}

Image FilterChannels(const Image& image, ImageSize size) {
  if (size.height == image.height) return WithWidth(image, size.width);
  if (size.width == image.width) return WithHeight(image, size.height);
  // The order shows in the rounding, and Pillow changes it for a very tall picture.
  if (image.height > 100 * image.width && size.height < image.height) {
    return WithWidth(WithHeight(image, size.height), size.width);
  }
  return WithHeight(WithWidth(image, size.width), size.height);
}

// Sets each colour to change(colour, alpha).
template <typename Change>
Image ChangeColours(Image image, const Change& change) {
  std::uint8_t* const end = image.data.data() + image.data.size();
  for (std::uint8_t* pixel = image.data.data(); pixel != end; pixel += 4) {
    const unsigned alpha = pixel[3];
    if (alpha == 255) continue;
    for (int c = 0; c < 3; ++c) pixel[c] = change(pixel[c], alpha);
  }
  return image;
}

// Pillow adds up the steps, with their rounding errors.
std::vector<Index> NearestInputs(Index inputs, Index outputs) {
  const double step = static_cast<double>(inputs) / static_cast<double>(outputs);
  std::vector<Index> nearest(outputs);
  double position = step / 2;
  for (Index& input : nearest) {
    input = std::min(static_cast<Index>(position), inputs - 1);
    position += step;
  }
  return nearest;
}

}  // namespace

Image ResampleBicubic(const Image& image, ImageSize size) {
  if (size == image.size()) return image;
  if (!image.has_alpha()) return FilterChannels(image, size);
  const auto multiply = [](unsigned colour, unsigned alpha) {
    return (colour * alpha + 127) / 255;
  };
  const auto divide = [](unsigned colour, unsigned alpha) {
    return alpha == 0 ? colour : std::min(255 * colour / alpha, 255U);
  };
  return ChangeColours(FilterChannels(ChangeColours(image, multiply), size), divide);
}

Image ResampleNearest(const Image& image, ImageSize size) {
  const std::vector<Index> columns = NearestInputs(image.width, size.width);
  Image out(size, image.channels);
  std::uint8_t* to = out.data.data();
  for (const Index y : NearestInputs(image.height, size.height)) {
    for (const Index x : columns) to = std::copy_n(image.at(x, y), image.channels, to);
  }
  return out;
}

}  // namespace kimi
