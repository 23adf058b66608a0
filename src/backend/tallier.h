// What calibration adds to a backend: running sums of the squares of products' inputs.
#pragma once

#include "backend/operations.h"

namespace kimi {

// A vector of sums for each of the experts [first, first + count), which are all that the routing
// may name.
struct ExpertSums {
  double* sums = nullptr;
  Index first = 0;
  Index count = 0;

  constexpr double* Of(Index expert, Index width) const { return sums + (expert - first) * width; }
};

// sums[c] += x[row, c]^2, for each row.
struct TallyRowsArgs {
  const float* x;
  Index rows;
  Index width;
  double* sums;
};

// The same for each expert, over the rows that chose it; their number is added to its count.
struct TallyChoicesArgs {
  MoeSpec spec;
  Routing routing;  // Any of its choices may be kNoExpert.
  const float* x;
  Index rows;
  Index width;
  ExpertSums experts;
  double* counts;  // [experts.count]
};

// Part of a backend's queue, under the same rules. Each operation has at least one row. Sums are
// float64, and are taken in an order that only the arguments decide.
class Tallier {
 public:
  virtual ~Tallier() = default;

  virtual void TallyRows(const TallyRowsArgs& args) = 0;
  virtual void TallyChoices(const TallyChoicesArgs& args) = 0;

  // Each of these is an operation of the backend, which also tallies an input that never leaves it.
  // The first is always absorbed, and tallies what value_up multiplies: [heads, latent]. The others
  // tally what `down` multiplies.
  virtual void TallyAttention(const MlaAttendArgs& args, double* latents) = 0;
  virtual void TallyFfn(const FfnArgs& args, double* units) = 0;
  virtual void TallyExperts(const GroupedExpertsArgs& args, const ExpertSums& units) = 0;
};

}  // namespace kimi
