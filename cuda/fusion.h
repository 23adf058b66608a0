// Which neighbouring operations may share launches. These rules look only at what the operations
// mean, and at the memory that they touch. Whether a kernel covers a group is the executor's
// affair.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <variant>

#include "cuda/kernels/token_product.h"
#include "cuda/operation.h"

namespace kimi::cuda {

// Products of one row, of which none reads or writes what another writes.
struct Projections {
  std::array<LinearArgs, kMaxTerms> all;
  std::size_t count = 0;

  std::span<const LinearArgs> linears() const { return {all.data(), count}; }
};

// A dense feed-forward block, and then perhaps routed experts that read nothing that it writes.
// They add to its output, or have another.
struct FeedForward {
  FfnArgs dense;
  bool accumulate = true;  // False if its output was to be zeroed first.
  std::optional<GroupedExpertsArgs> routed;
};

// A routing of which a rank keeps the choices of its own experts.
struct KeptRoute {
  RouteArgs route;
  KeepExpertsArgs keep;
};

// Their owners decide what these two pairs can share.
struct AppendAndAttend {
  MlaAppendArgs append;
  MlaAttendArgs attend;
};
struct SumAndNorm {
  SumArgs sum;
  RmsNormArgs norm;
};

struct Fusion {
  std::variant<Projections, FeedForward, KeptRoute, AppendAndAttend, SumAndNorm> group;
  std::size_t operations;  // That it stands for: at least two.
};

// The group at the start of a stretch, if there is one.
std::optional<Fusion> FindFusion(std::span<const Operation> stretch);

// Whether a product's blocks would overwrite the input of a norm while others still apply it.
bool Overwrites(const LinearArgs& linear, const RmsNormArgs& norm);

}  // namespace kimi::cuda
