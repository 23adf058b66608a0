#include "backend/cpu/team.h"

#include <algorithm>

#include "base/errors.h"

namespace kimi::cpu {

Status Team::Reserve(const Needs& needs) {
  const Index tile = BytesOf<float>(needs.rows * kTileCols);
  const Index kernel = RoundUp(std::max(needs.kernel_bytes, kProductScratchBytes), 64);
  const Index each = RoundUp(2 * tile + kernel + needs.driver_bytes, 4096);
  KIMI_ASSIGN_OR_RETURN(scratch_memory_,
                        AllocateHost(each * pool_->size(), "the threads' scratch"));
  for (Index thread = 0; thread < pool_->size(); ++thread) {
    char* start = scratch_memory_.as<char>() + thread * each;
    scratch_.push_back({reinterpret_cast<float*>(start), reinterpret_cast<float*>(start + tile),
                        start + 2 * tile, start + 2 * tile + kernel});
  }
  return {};
}

void Team::ForEach(Index count, absl::FunctionRef<void(Index, const Scratch&)> body) {
  pool_->Run(count, [&](Index task, Index thread) { body(task, scratch_[thread]); });
}

void Team::ForEachRange(Index count, Index step, RangeBody body) {
  // Long ranges keep memory streams sequential, and short ones let threads finish together. So each
  // round of one range a thread takes half of what is left, down to single steps.
  const Index steps = CeilDiv(count, step);
  const Index threads = pool_->size();
  const auto round_length = [&](Index done) { return CeilDiv(steps - done, 2 * threads); };
  Index tasks = 0;
  for (Index done = 0; done < steps; done += threads * round_length(done)) {
    tasks += std::min(threads, steps - done);
  }
  ForEach(tasks, [&](Index task, const Scratch& scratch) {
    Index done = 0;
    for (; task >= threads; task -= threads) done += threads * round_length(done);
    const Index begin = (done + task * round_length(done)) * step;
    body(begin, std::min(begin + round_length(done) * step, count), scratch);
  });
}

void Team::ForEachRow(Index rows, Index cols, absl::FunctionRef<void(Index, const Scratch&)> body) {
  constexpr Index kValuesPerTask = 16384;  // A few microseconds.
  const Index step = CeilDiv(kValuesPerTask, std::max<Index>(cols, 1));
  ForEachRange(rows, step, [&](Index begin, Index end, const Scratch& scratch) {
    for (Index row = begin; row < end; ++row) body(row, scratch);
  });
}

}  // namespace kimi::cpu
