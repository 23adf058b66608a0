// The wgmma that a warp has in flight, and the rules for their registers.
//
// PTX names far more registers than there are, and nvcc copies between them freely. So a `mov`
// counts as another name for its source, as it does for ptxas, and not as an access.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/execute/async_operations.h"
#include "ptx/execute/warp.h"

namespace kimi::ptx {

class Products {
 public:
  void StartBlock(const Program& program);

  void Fence() { ++fences_; }
  void Start(const Warp& warp, const Instruction& in, OperationId id,
             std::span<const Register> sums, std::span<const Register> a);
  void Commit() { groups_.Commit(1); }
  void Wait(const Warp& warp, std::uint32_t pending);

  // Before an instruction that is Instruction::watched.
  void Watch(const Warp& warp, const Instruction& in, Mask lanes);

 private:
  struct Use {
    OperationId product = 0;  // The last to use the register.
    bool sums = false;
    // What last wrote it, and how many fences came before. A product counts only for other shapes.
    const Instruction* writer = nullptr;
    std::uint32_t fences = 0;
  };

  bool InFlight(const Use& use) const { return use.product > ended_; }
  void CheckFenced(const Warp& warp, const Instruction& in, Register reg) const;

  CommitGroups groups_;
  std::vector<Use> uses_;  // By row.
  OperationId ended_ = 0;
  std::uint32_t fences_ = 0;
};

}  // namespace kimi::ptx
