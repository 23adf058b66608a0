// Collects the memory traffic of a launch.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "ptx/counters.h"
#include "ptx/execute/access.h"
#include "ptx/execute/global_memory.h"

namespace kimi::ptx {

class Profile {
 public:
  explicit Profile(const Program& program) : program_(program), sites_(program.code.size()) {}

  // Reorders `uses`.
  void CountGlobal(const Access& access, std::span<SectorUse> uses);
  void CountShared(const Access& access);
  // For wgmma and TMA, which take whole lines of shared memory without conflicts.
  void CountExecution(const Instruction& in) { ++SiteOf(in).executions; }
  void CountLines(const Instruction& in, std::uint64_t lines);

  void Report(Counters& counters) const;

 private:
  SiteCounters& SiteOf(const Instruction& in) { return sites_[&in - program_.code.data()]; }

  const Program& program_;
  std::vector<SiteCounters> sites_;
  std::map<Address, AllocationCounters> allocations_;
};

}  // namespace kimi::ptx
