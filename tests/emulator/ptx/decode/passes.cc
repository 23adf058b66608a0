#include "ptx/decode/passes.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace kimi::ptx {
namespace {

struct BasicBlock {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  std::vector<int> successors;
};

bool EndsBlock(const Instruction& in) { return !in.targets.empty() || in.flow == Flow::kExit; }

std::vector<BasicBlock> FindBasicBlocks(const std::vector<Instruction>& code) {
  std::vector<bool> starts(code.size() + 1);
  starts[0] = true;
  for (std::size_t i = 0; i < code.size(); ++i) {
    if (EndsBlock(code[i])) starts[i + 1] = true;
    for (const std::uint32_t target : code[i].targets) starts[target] = true;
  }
  std::vector<BasicBlock> blocks;
  std::vector<int> block_of(code.size());
  for (std::uint32_t i = 0; i < code.size(); ++i) {
    if (starts[i]) blocks.push_back({.begin = i});
    blocks.back().end = i + 1;
    block_of[i] = blocks.size() - 1;
  }
  for (BasicBlock& block : blocks) {
    const Instruction& last = code[block.end - 1];
    for (const std::uint32_t target : last.targets) block.successors.push_back(block_of[target]);
    if (!EndsBlock(last) || last.guarded) block.successors.push_back(block_of[block.end]);
  }
  return blocks;
}

// A weak topological order: strongly connected components in topological order, and within each
// its head followed by the same order of the rest.
class BlockOrder {
 public:
  explicit BlockOrder(const std::vector<BasicBlock>& blocks)
      : blocks_(blocks), number_(blocks.size(), kUnvisited) {
    Visit(0);
  }

  const std::vector<int>& reversed() const { return reversed_; }

 private:
  static constexpr int kUnvisited = 0;
  static constexpr int kPlaced = 1 << 30;

  // Tarjan's search. Returns the lowest number on the stack that `block` reaches.
  int Visit(int block) {
    if (number_[block] != kUnvisited) return number_[block];
    const int number = number_[block] = ++visits_;
    stack_.push_back(block);
    int lowest = number;
    for (const int next : blocks_[block].successors) lowest = std::min(lowest, Visit(next));
    if (lowest < number) return lowest;

    for (; stack_.back() != block; stack_.pop_back()) number_[stack_.back()] = kUnvisited;
    stack_.pop_back();
    number_[block] = kPlaced;
    for (const int next : blocks_[block].successors) Visit(next);
    reversed_.push_back(block);
    return kPlaced;
  }

  const std::vector<BasicBlock>& blocks_;
  std::vector<int> number_;
  std::vector<int> stack_;
  std::vector<int> reversed_;
  int visits_ = 0;
};

struct Lifetime {
  static constexpr std::uint32_t kNone = ~0u;

  std::uint32_t block = kNone;  // Where it first appears.
  std::uint32_t last = 0;       // The last instruction that names it.
  bool transient = false;       // Set unconditionally in that block, and used only there.
  std::uint32_t row = kNone;
};

std::vector<Lifetime> FindLifetimes(const std::vector<Instruction>& code, std::uint32_t registers) {
  std::vector<Lifetime> lifetimes(registers);
  for (const BasicBlock& block : FindBasicBlocks(code)) {
    for (std::uint32_t i = block.begin; i < block.end; ++i) {
      const auto note = [&](Register reg, bool sets) {
        Lifetime& life = lifetimes[reg.row];
        if (life.block == Lifetime::kNone) life = {.block = block.begin, .transient = sets};
        if (life.block != block.begin) life.transient = false;
        life.last = i;
      };
      const Instruction& in = code[i];
      if (in.guarded) note(in.guard, false);
      for (std::size_t k = in.operands.size(); k-- > 0;) {
        note(in.operands[k], k < in.results && !in.guarded);
      }
    }
  }
  return lifetimes;
}

}  // namespace

void RankInstructions(Program& program) {
  const std::vector<BasicBlock> blocks = FindBasicBlocks(program.code);
  const BlockOrder order(blocks);
  std::uint32_t rank = program.code.size();
  for (const int block : order.reversed()) {
    for (std::uint32_t i = blocks[block].end; i-- > blocks[block].begin;) {
      program.code[i].rank = --rank;
    }
  }
}

std::vector<bool> WatchProducts(Program& program, std::uint32_t registers) {
  std::vector<bool> watched(registers);
  if (!program.has_wgmma) return watched;
  std::vector<bool> constant(registers);
  for (const Program::Constant& each : program.constants) constant[each.where.row] = true;
  for (const Instruction& in : program.code) {
    if (in.flow != Flow::kWarpgroup) continue;
    for (std::size_t i = 0; i + 1 < in.operands.size(); ++i) {  // The last says whether it adds.
      const Register reg = in.operands[i];
      if (!reg.wide && !constant[reg.row]) watched[reg.row] = true;
    }
  }
  for (bool grew = true; std::exchange(grew, false);) {
    for (const Instruction& in : program.code) {
      if (!in.IsCopy()) continue;
      const std::uint32_t to = in.operands[0].row;
      const std::uint32_t from = in.operands[1].row;
      if (watched[to] != watched[from] && !constant[from])
        grew = watched[to] = watched[from] = true;
    }
  }
  for (Instruction& in : program.code) {
    in.watched = in.flow != Flow::kWarpgroup && std::ranges::any_of(in.operands, [&](Register reg) {
                   return bool{watched[reg.row]};
                 });
  }
  return watched;
}

void AssignRows(Program& program, const std::vector<bool>& watched) {
  std::vector<Lifetime> lifetimes = FindLifetimes(program.code, watched.size());
  for (std::size_t i = 0; i < watched.size(); ++i) lifetimes[i].transient &= !watched[i];
  // By width: diverged lanes share the rows, and the two widths place lanes differently.
  std::vector<std::uint32_t> spare[2];
  const auto assign = [&](Register& reg) {
    Lifetime& life = lifetimes[reg.row];
    if (life.row == Lifetime::kNone && life.transient && !spare[reg.wide].empty()) {
      life.row = spare[reg.wide].back();
      spare[reg.wide].pop_back();
    } else if (life.row == Lifetime::kNone) {
      life.row = program.rows;
      program.rows += reg.wide ? 2 : 1;
    }
    reg.row = life.row;
  };
  for (Program::Constant& constant : program.constants) assign(constant.where);
  for (Program::SpecialRegister& special : program.specials) assign(special.where);
  std::vector<Register> named;
  for (std::uint32_t i = 0; i < program.code.size(); ++i) {
    Instruction& in = program.code[i];
    named = in.operands;
    for (Register& operand : in.operands) assign(operand);
    if (in.guarded) {
      named.push_back(in.guard);
      assign(in.guard);
    }
    for (const Register reg : named) {
      Lifetime& life = lifetimes[reg.row];
      if (!life.transient || life.last != i) continue;
      spare[reg.wide].push_back(life.row);
      life.transient = false;
    }
  }
}

}  // namespace kimi::ptx
