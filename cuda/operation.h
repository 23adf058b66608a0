#pragma once

#include <variant>

#include "backend/operations.h"

namespace kimi::cuda {

using Operation =
    std::variant<EmbedArgs, GatherArgs, RmsNormArgs, MixStreamsArgs, GateArgs, LinearArgs,
                 MlaAppendArgs, MlaAttendArgs, IndexAppendArgs, SelectPositionsArgs, KdaArgs,
                 FfnArgs, RouteArgs, GroupedExpertsArgs>;

inline Index RowsOf(const Operation& operation) {
  return std::visit(
      [](const auto& args) {
        if constexpr (requires { args.batch; }) {
          return args.batch.rows;
        } else {
          return args.rows;
        }
      },
      operation);
}

}  // namespace kimi::cuda
