#pragma once

#include <algorithm>
#include <variant>

#include "backend/communicator.h"
#include "backend/operations.h"

namespace kimi::cuda {

using Operation =
    std::variant<EmbedArgs, GatherArgs, RmsNormArgs, MixStreamsArgs, GateArgs, LinearArgs,
                 MlaAppendArgs, MlaAttendArgs, IndexAppendArgs, SelectPositionsArgs, KdaArgs,
                 GqaAppendArgs, GqaAttendArgs, CopyRecordsArgs, FfnArgs, RouteArgs,
                 GroupedExpertsArgs, SumArgs, JoinArgs, ZeroArgs, KeepExpertsArgs>;

inline Index RowsOf(const Block& block) { return block.width == 0 ? 0 : block.rows; }

// 0 if it does nothing.
inline Index RowsOf(const Operation& operation) {
  return std::visit(
      [](const auto& args) {
        if constexpr (requires { args.batch; }) {
          return args.batch.rows;
        } else if constexpr (requires { args.blocks; }) {
          return std::max(RowsOf(args.blocks[0]), RowsOf(args.blocks[1]));
        } else if constexpr (requires { args.part; }) {
          return RowsOf(args.part);
        } else if constexpr (requires { args.block; }) {
          return RowsOf(args.block);
        } else {
          return args.rows;
        }
      },
      operation);
}

}  // namespace kimi::cuda
