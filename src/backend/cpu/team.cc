#include "backend/cpu/team.h"

#include <algorithm>
#include <utility>

#include "base/errors.h"

namespace kimi::cpu {
namespace {

// Long ranges keep memory streams sequential, and short ones let threads finish together. So each
// round of one range a thread takes half of what is left, down to single steps.
class Ranges {
 public:
  Ranges(Index count, Index step, Index threads)
      : count_(count), step_(step), steps_(CeilDiv(count, step)), threads_(threads) {}

  Index size() const {
    Index ranges = 0;
    for (Index done = 0; done < steps_; done += threads_ * RoundLength(done)) {
      ranges += std::min(threads_, steps_ - done);
    }
    return ranges;
  }

  std::pair<Index, Index> operator[](Index range) const {
    Index done = 0;
    for (; range >= threads_; range -= threads_) done += threads_ * RoundLength(done);
    const Index begin = (done + range * RoundLength(done)) * step_;
    return {begin, std::min(begin + RoundLength(done) * step_, count_)};
  }

 private:
  Index RoundLength(Index done) const { return CeilDiv(steps_ - done, 2 * threads_); }

  Index count_;
  Index step_;
  Index steps_;
  Index threads_;
};

}  // namespace

Result<Buffer> Team::Allocate(Index bytes, std::string_view purpose) {
  allocated_bytes_ += bytes;
  return pool_ != nullptr ? AllocateHost(bytes, purpose) : Buffer();
}

Status Team::Reserve(const Needs& needs) {
  const Index tile = BytesOf<float>(needs.rows * kTileCols);
  const Index kernel = RoundUp(std::max(needs.kernel_bytes, kProductScratchBytes), 64);
  const Index each = RoundUp(2 * tile + kernel + needs.driver_bytes, 4096);
  KIMI_ASSIGN_OR_RETURN(scratch_memory_, Allocate(each * threads_, "the threads' scratch"));
  for (Index thread = 0; thread < threads_ && pool_ != nullptr; ++thread) {
    char* start = scratch_memory_.as<char>() + thread * each;
    scratch_[thread] = {reinterpret_cast<float*>(start), reinterpret_cast<float*>(start + tile),
                        start + 2 * tile, start + 2 * tile + kernel};
  }
  return {};
}

void Team::ForEach(Index count, absl::FunctionRef<void(Index, const Scratch&)> body) {
  pool_->Run(count, [&](Index task, Index thread) { body(task, scratch_[thread]); });
}

void Team::ForEachRange(Index count, Index step, RangeBody body) {
  const Ranges ranges(count, step, threads_);
  ForEach(ranges.size(), [&](Index task, const Scratch& scratch) {
    const auto [begin, end] = ranges[task];
    body(begin, end, scratch);
  });
}

void Team::ForEachNodeRange(Index count, Index step, NodeRangeBody body) {
  const Ranges ranges(count, step, CeilDiv(threads_, nodes()));
  pool_->RunOnEachNode(ranges.size(), [&](Index task, Index thread) {
    const auto [begin, end] = ranges[task];
    body(pool_->NodeOf(thread), begin, end, scratch_[thread]);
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
