// What runs on after its instruction: wgmma, TMA, and the cp.async that end at an mbarrier.
//
// Each takes effect at once, but counts as in flight for a warp until that warp is ordered after a
// witness of its end: a warp that waited for its group, or for its barrier's phase. So the checks
// do not depend on the order in which the warps happen to run.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ptx/execute/ordering.h"
#include "ptx/execute/warp.h"

namespace kimi::ptx {

// Both count from 1 in each block.
using OperationId = std::uint32_t;
using EndId = std::uint32_t;

class AsyncOperations {
 public:
  static constexpr int kIdBits = 20;

  struct Operation {
    const Warp* warp;
    const Instruction* in;
    int lane;
    EndId end;
    Time start;
    bool generic;  // It writes as ordinary stores do, and not through the async proxy.
  };

  explicit AsyncOperations(Ordering& ordering) : ordering_(ordering) {}

  void StartBlock();
  // Faults if nothing has waited for some wgmma or TMA.
  void EndBlock() const;

  EndId NewEnd();
  OperationId Start(const Warp& warp, const Instruction& in, int lane, EndId end,
                    bool generic = false);
  const Operation& operator[](OperationId id) const { return operations_[id - 1]; }

  void Witness(EndId id, int warp);
  bool Knows(EndId id, int warp) const {
    return Has(ends_[id - 1].witnesses, warp) || HasHeard(ends_[id - 1], warp);
  }
  bool HasEnded(OperationId id, int warp) const { return Knows((*this)[id].end, warp); }
  // Whether wgmma or TMA of `warp` see what an operation that has ended wrote.
  bool IsProxied(OperationId id, int warp) const;

  // Whether what `earlier` observed at `time` is known to `later`.
  bool Reaches(Time time, int earlier, int later) const {
    return earlier == later || ordering_.WarpBefore(time, earlier, later) ||
           ordering_.ReadBefore(time, earlier, later);
  }

 private:
  struct End {
    Mask witnesses = 0;  // Warps.
    VectorClock since{};
  };

  bool HasHeard(const End& end, int warp) const;

  Ordering& ordering_;
  std::vector<Operation> operations_;
  std::vector<End> ends_;
};

// The operations that the lanes of a warp have started, in the groups that they have committed.
class CommitGroups {
 public:
  void Clear() { *this = {}; }
  void Add(OperationId id, int lane) { members_.push_back({id, lane, commits_[lane]}); }
  void Commit(Mask lanes) {
    for (const int lane : Each(lanes)) ++commits_[lane];
  }

  // Takes out those of all committed groups of `lanes` but the `pending` newest, oldest first.
  template <typename Visit>
  void Wait(Mask lanes, std::uint32_t pending, Visit visit) {
    std::erase_if(members_, [&](const Member& member) {
      const bool due = Has(lanes, member.lane) && member.group + pending < commits_[member.lane];
      if (due) visit(member.id);
      return due;
    });
  }

 private:
  struct Member {
    OperationId id;
    int lane;
    std::uint32_t group;
  };

  std::vector<Member> members_;
  Lanes<std::uint32_t> commits_{};
};

}  // namespace kimi::ptx
