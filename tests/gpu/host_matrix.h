// Random weights on the host, in every format that a checkpoint can have.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "encoding/weights.h"
#include "support/random_matrix.h"

namespace kimi::gpu_check {

using test::Random;
using test::RandomFloats;
using test::ScaleLayout;

struct Format {
  Format(Encoding values, std::optional<ScaleLayout> layout = {})
      : encoding(values), scales(layout) {}

  std::string Name() const;

  // The least width from `cols` that a row can have.
  Index Fit(Index cols) const { return RoundUp(cols, InfoOf(encoding).block_cols); }

  Encoding encoding;
  std::optional<ScaleLayout> scales;  // If not the usual ones. A side of 0 spans the matrix.
};

// The encodings that have a tensor-core kernel, with their usual scales.
std::vector<Format> PublishedFormats();

// Every encoding, and then other layouts of separate scales.
std::vector<Format> AllFormats();

// One for each way in which kernels treat weights, for checks whose subject is not the decoder.
std::vector<Format> TypicalFormats();

// What a product must read of a matrix.
Index NeededBytes(const Matrix& stored);

// Tensor cores scale the sums of NVFP4 and W4A8, where other kernels scale each weight and round
// it. So that one oracle serves both, these get factors so short that every weight is a bf16.
class HostMatrix {
 public:
  HostMatrix(Random& random, const Format& format, Index rows, Index cols);

  // Grows to `rows` by repeating the present rows, which must be whole tiles.
  void Repeat(Index rows);

  // Rounds BF16 weights to multiples of `step`.
  void Coarsen(float step);

  const Matrix& view() const { return view_; }

 private:
  void ShortenFactors(Random& random);

  test::RandomMatrix drawn_;
  std::array<std::vector<std::uint8_t>, 4>
      storage_;  // Each replaces that of `drawn_` unless empty.
  Matrix view_;
};

struct FfnFormats {
  FfnFormats(Encoding all) : FfnFormats(Format(all)) {}
  FfnFormats(const Format& all) : gate(all), up(all), down(all) {}
  FfnFormats(const Format& of_gate, const Format& of_up, const Format& of_down)
      : gate(of_gate), up(of_up), down(of_down) {}

  std::string Name() const { return gate.Name() + " " + up.Name() + " " + down.Name(); }

  Format gate;
  Format up;
  Format down;
};

struct HostFfn {
  HostFfn(Random& random, const FfnFormats& formats, Index hidden, Index width)
      : gate(random, formats.gate, width, hidden),
        up(random, formats.up, width, hidden),
        down(random, formats.down, hidden, width) {}

  FfnWeights view() const { return {gate.view(), up.view(), down.view()}; }

  HostMatrix gate;
  HostMatrix up;
  HostMatrix down;
};

}  // namespace kimi::gpu_check
