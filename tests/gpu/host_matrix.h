// Random weights on the host, in every format that a checkpoint can have.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "encoding/weights.h"
#include "support/random_matrix.h"

namespace kimi::gpu_check {

using test::Random;
using test::RandomFloats;

struct ScaleLayout {
  Encoding encoding;
  Index tile_rows;  // Here and below, 0 is all of them.
  Index tile_cols;
  Index first_row = 0;
};

struct Format {
  Format(Encoding values, std::optional<ScaleLayout> layout = {})
      : encoding(values), scales(layout) {}

  std::string Name() const;

  // The least width from `cols` that a row can have.
  Index Fit(Index cols) const { return RoundUp(cols, InfoOf(encoding).block_cols); }

  Encoding encoding;
  std::optional<ScaleLayout> scales;  // If not those of Moonshot's checkpoints.
};

// Every encoding, and then INT4 and FP8 with unusual scales.
std::vector<Format> AllFormats();

class HostMatrix {
 public:
  HostMatrix(Random& random, const Format& format, Index rows, Index cols);

  // Grows to `rows` by repeating the present rows, which must be whole tiles.
  void Repeat(Index rows);

  // Rounds BF16 weights to multiples of `step`.
  void Coarsen(float step);

  const Matrix& view() const { return view_; }

 private:
  void DrawScales(Random& random, const ScaleLayout& layout);

  test::RandomMatrix drawn_;
  std::vector<std::uint8_t> payload_;  // These two replace those of `drawn_` unless empty.
  std::vector<std::uint8_t> scales_;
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
