#include "ptx/launch.h"

#include <memory>
#include <numeric>
#include <random>
#include <utility>

#include "ptx/execute/block.h"
#include "ptx/execute/scheduler.h"

namespace kimi::ptx {
namespace {

// Unlike std::shuffle, the same for a seed with every standard library.
template <typename T>
void Shuffle(std::vector<T>& items, std::mt19937_64& random) {
  for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random() % i]);
}

void RunGrid(Block& block) {
  std::mt19937_64 random(block.options.seed);
  Shuffle(block.order, random);
  std::vector<int> warp_order(block.warps.size());
  std::iota(warp_order.begin(), warp_order.end(), 0);
  Scheduler scheduler(block);
  for (std::size_t position = 0; position < block.order.size(); ++position) {
    block.Start(position);
    Shuffle(warp_order, random);
    scheduler.Run(warp_order);
    if (block.options.checks.shared_races) block.operations.EndBlock();
  }
  if (block.options.programmatic && !block.waited) {
    Raise(
        block.warps[0], block.program.code.back(), 0, FaultKind::kDependentLaunch,
        "no thread executed griddepcontrol.wait, so the kernel may end before the one it follows");
  }
}

}  // namespace

LaunchResult Launch(const Kernel& kernel, std::span<const std::byte> arguments,
                    const LaunchOptions& options, DeviceMemory& memory) {
  if (kernel.error) return {.fault = kernel.error};
  const auto allocations = memory.HoldAllocations();
  const LaunchId id = memory.NewLaunchId();
  std::shared_ptr<Workspace> workspace = memory.TakeWorkspace();
  if (workspace == nullptr) workspace = std::make_shared<Workspace>();
  Block block(kernel, arguments, options, *workspace);
  block.shared.StartLaunch(block.program, options);
  block.global.StartLaunch(memory, id, options);

  LaunchResult result;
  try {
    RunGrid(block);
  } catch (Fault& fault) {
    result.fault = std::move(fault);
  }
  result.counters = block.counters;
  if (block.profile != nullptr) block.profile->Report(result.counters);
  if (options.programmatic && block.triggered_early) result.unfinished = options.unfinished;
  result.unfinished.push_back(id);
  // Not after a fault, which may leave copies in flight, nor if its clock could run out.
  if (!result.fault && workspace->ordering.now() < Time{1} << 31) {
    memory.LeaveWorkspace(std::move(workspace));
  }
  return result;
}

}  // namespace kimi::ptx
