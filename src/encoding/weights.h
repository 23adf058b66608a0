// The groups of matrices that model-sized operations take.
#pragma once

#include <array>

#include "encoding/matrix.h"

namespace kimi {

// down * act(gate * x, up * x). The three may have different encodings.
struct FfnWeights {
  Matrix gate;  // [width, hidden]
  Matrix up;    // [width, hidden]
  Matrix down;  // [hidden, width]

  bool operator==(const FfnWeights&) const = default;
};

// One matrix for each attention head, all within one stored matrix.
struct HeadMatrices {
  Matrix stored;
  Index first_row = 0;      // Of head 0.
  Index head_stride = 0;    // Rows from one head's matrix to the next.
  Index head_rows = 0;      // Rows of each, as stored.
  bool transposed = false;  // Whether a head's matrix is stored as [inputs, outputs].

  Matrix Head(Index head) const { return stored.Rows(first_row + head * head_stride, head_rows); }
  Index inputs() const { return transposed ? head_rows : stored.cols; }
  Index outputs() const { return transposed ? stored.cols : head_rows; }

  // The same storage, seen as each head's transpose.
  HeadMatrices Transpose() const {
    return {stored, first_row, head_stride, head_rows, !transposed};
  }

  bool operator==(const HeadMatrices&) const = default;
};

// What KDA applies between its projections. All are F32, F16 or BF16.
struct KdaVectors {
  // Of queries, keys and values: [heads, head_dim * taps]. A channel's last tap is the newest.
  std::array<Matrix, 3> convolutions;
  Matrix decay_bias;            // [heads, head_dim]
  Matrix rates;                 // [heads]: how fast each head decays, stored as its logarithm
  bool rates_are_logs = false;  // or else as its negative.
  Matrix norm;                  // [head_dim]

  bool operator==(const KdaVectors&) const = default;
};

// Gives a vector of the residual its score in Attention Residuals. Both are F32, F16 or BF16.
struct DepthScorer {
  Matrix norm;        // [hidden]; empty if it is folded into the other.
  Matrix projection;  // [hidden]

  bool operator==(const DepthScorer&) const = default;
};

}  // namespace kimi
