// One Linear, Ffn or GroupedExperts on random inputs, compared with what the oracle predicts.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "gpu/check.h"
#include "gpu/input.h"

namespace kimi::gpu_check {

// Adds NAME/FORMAT/exact and NAME/FORMAT/fast for each format.
bool RegisterFormats(const std::string& name, const std::vector<Format>& formats, Runs runs,
                     void (*body)(Precision, const Format&));

// Both sides of each threshold of dense products. `exact` and small sizes take fewer.
std::vector<Index> DenseRowCounts(Precision precision);

void CheckLinear(Rig& rig, Random& random, const Matrix& stored, const Matrix& placed, Index rows,
                 bool accumulate, Norm norm = Norm::kNone);

// With Norm::kApart it adds to the norm's own input, as a layer does.
void CheckFfn(Rig& rig, Random& random, const FfnWeights& stored, const FfnWeights& placed,
              Index rows, Norm norm = Norm::kNone);

enum class Spread : std::uint8_t {
  kRandom,
  kSkewed,   // A few experts take most rows, and many take none.
  kSame,     // Every row chooses the last experts.
  kPartial,  // Half of the choices are kNoExpert.
};

// [rows, experts_per_token], with no expert twice in a row.
std::vector<std::int32_t> RandomChoices(Random& random, const MoeSpec& spec, Index rows,
                                        Spread spread);

// The experts of one layer, placed and bound. They take turns at `distinct` sets of matrices, and
// those take turns at `formats`.
class ExpertLayer {
 public:
  using Placer = std::function<FfnWeights(const FfnWeights&)>;

  ExpertLayer(Rig& rig, Random& random, const ModelSpec& spec,
              const std::vector<FfnFormats>& formats, Index distinct, const Placer& place = {});

  void Check(Random& random, Index rows, Spread spread);

  GroupedExpertsArgs Args(const Routing& routing, const float* x, Index rows, float* out) const {
    return {spec_, &placed_, layer_, routing, x, rows, out};
  }
  const FfnWeights& stored(Index expert) const { return stored_.Expert(layer_, expert); }
  const FfnWeights& placed(Index expert) const { return placed_.Expert(layer_, expert); }

 private:
  Rig& rig_;
  MoeSpec spec_;
  Index hidden_;
  Index layer_;  // The model's last.
  std::vector<HostFfn> matrices_;
  ExpertTable stored_;
  ExpertTable placed_;
};

}  // namespace kimi::gpu_check
