#include "ptx/execute/block.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "ptx/text.h"

namespace kimi::ptx {
namespace {

std::uint64_t Volume(Dim3 size) { return std::uint64_t{size.x} * size.y * size.z; }

Dim3 Unflatten(std::uint64_t linear, Dim3 size) {
  return {static_cast<std::uint32_t>(linear % size.x),
          static_cast<std::uint32_t>(linear / size.x % size.y),
          static_cast<std::uint32_t>(linear / size.x / size.y)};
}

bool IsVector(Special which, Special vector) {
  return which < Special::kLaneId && int(which) / 3 == int(vector) / 3;
}

std::uint32_t Component(Dim3 vector, Special which) {
  return std::array{vector.x, vector.y, vector.z}[int(which) % 3];
}

// For a special register that is the same in every block.
std::uint32_t ValueOf(Special which, int warp, int lane, const LaunchOptions& options) {
  if (IsVector(which, Special::kTid)) {
    return Component(Unflatten(warp * kLanes + lane, options.block), which);
  }
  if (IsVector(which, Special::kNtid)) return Component(options.block, which);
  if (IsVector(which, Special::kNctaid)) return Component(options.grid, which);
  const Mask below = kLaneBit[lane] - 1;
  switch (which) {
    case Special::kLaneId:
      return lane;
    case Special::kWarpId:
      return warp;
    case Special::kNsmId:
      return options.multiprocessors;
    case Special::kLanemaskEq:
      return kLaneBit[lane];
    case Special::kLanemaskLt:
      return below;
    case Special::kLanemaskLe:
      return below | kLaneBit[lane];
    case Special::kLanemaskGt:
      return ~(below | kLaneBit[lane]);
    case Special::kLanemaskGe:
      return ~below;
    case Special::kDynamicSharedSize:
      return options.dynamic_shared_bytes;
    default:
      return 0;
  }
}

void InitializeRegisters(const Warp& warp, const Program& program, const LaunchOptions& options) {
  for (const auto& [where, value] : program.constants) {
    if (where.wide) {
      warp.at<std::uint64_t>(where).fill(value);
    } else {
      warp.at(where).fill(value);
    }
  }
  for (const auto& [where, which] : program.specials) {
    for (int lane = 0; lane < kLanes; ++lane) {
      warp.at(where)[lane] = ValueOf(which, warp.index, lane, options);
    }
  }
}

std::string Demangle(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return name.starts_with("_Z") && text != nullptr ? text.get() : name;
}

}  // namespace

Block::Block(const Kernel& launched, std::span<const std::byte> argument_bytes,
             const LaunchOptions& launch_options, Workspace& workspace)
    : kernel(launched),
      program(*launched.program),
      options(launch_options),
      arguments(argument_bytes.begin(), argument_bytes.end()),
      threads(Volume(options.block)),
      warps((threads + kLanes - 1) / kLanes),
      order(Volume(options.grid)),
      ordering(workspace.ordering),
      operations(workspace.operations),
      shared(workspace.shared),
      global(workspace.global),
      barriers(workspace.barriers),
      copies(workspace.copies),
      products(workspace.products),
      stores(warps.size()),
      profile(options.count ? std::make_unique<Profile>(program) : nullptr) {
  arguments.resize(kernel.parameter_bytes);
  std::iota(order.begin(), order.end(), 0);
  workspace.rows.resize(warps.size() * program.rows);
  std::ranges::fill(std::as_writable_bytes(std::span(workspace.rows)), std::byte{0xFF});
  workspace.frames.resize(warps.size() * kLanes * program.frame_bytes);
  for (std::size_t i = 0; i < warps.size(); ++i) {
    const int lanes = std::min<int>(kLanes, threads - i * kLanes);
    warps[i] = {.block = this,
                .index = static_cast<int>(i),
                .rows = workspace.rows.data() + i * program.rows,
                .frames = workspace.frames.data() + i * kLanes * program.frame_bytes,
                .threads = kAllLanes >> (kLanes - lanes)};
    InitializeRegisters(warps[i], program, options);
  }
}

Dim3 Block::IndexAt(std::size_t position) const { return Unflatten(order[position], options.grid); }

void Block::Start(std::size_t position) {
  index = IndexAt(position);
  idle_polls = 0;
  ordering.StartBlock();
  operations.StartBlock();
  shared.StartBlock();
  global.StartBlock();
  barriers.StartBlock();
  mbarriers.StartBlock();
  warpgroups.StartBlock(options.registers);
  for (Warp& warp : warps) {
    warp.live = warp.threads;
    warp.waited = 0;
    copies[warp.index].Clear();
    products[warp.index].StartBlock(program);
    stores[warp.index].Clear();
    std::fill_n(warp.frames, kLanes * program.frame_bytes, std::byte{0xFF});
    for (const auto& [where, which] : program.specials) {
      if (IsVector(which, Special::kCtaid)) warp.at(where).fill(Component(index, which));
      if (which == Special::kSmId) warp.at(where).fill(position % options.multiprocessors);
    }
  }
}

std::string ToString(Dim3 index) { return Concat("(", index.x, ", ", index.y, ", ", index.z, ")"); }

void Raise(const Warp& warp, const Instruction& in, int lane, FaultKind kind,
           const std::string& what) {
  const Block& block = *warp.block;
  throw Fault{
      kind,
      Concat(Name(kind), ": ", what, "\n  in ", block.program.Describe(in), "\n  by thread ",
             ToString(Unflatten(warp.index * kLanes + lane, block.options.block)), ", lane ", lane,
             " of warp ", warp.index, ", of block ", ToString(block.index), "\n  of kernel ",
             Demangle(block.kernel.name)),
      block.program.OutermostLocation(in.line)};
}

}  // namespace kimi::ptx
