// The state of a kernel that is being decoded: its names, registers and memory layout.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ptx/decode/syntax.h"
#include "ptx/memory.h"
#include "ptx/program.h"

namespace kimi::ptx {

inline std::uint32_t AlignUp(std::uint32_t value, std::uint32_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// Gives the address of a variable in global or constant memory.
using VariableResolver = std::function<Address(const Declaration&)>;

struct Symbol {
  Register value;                 // A register.
  Space space = Space::kGeneric;  // A variable's; kGeneric for a register.
  std::uint64_t address = 0;
  bool dynamic_shared = false;
  bool predicate = false;
};

// Until Finish(), Register::row numbers the registers instead of locating them.
class Builder {
 public:
  Builder(const Outline& outline, VariableResolver resolve)
      : outline_(outline), resolve_(std::move(resolve)) {}

  Program& program() { return program_; }
  const Outline& outline() const { return outline_; }

  // A function's scope hides those of its callers.
  void OpenScope(bool function);
  void CloseScope();
  void Declare(const Declaration& declaration);
  void Bind(std::string_view name, const Symbol& symbol);
  Symbol Lookup(std::string_view name);

  // Labels may be used before they are placed.
  void PlaceLabel(std::string_view name);
  void DeclareBranchTable(std::string_view name, std::vector<std::string_view> labels);
  // Makes the last instruction jump to a label, or to the labels of a branch table.
  void JumpTo(std::string_view name);

  Register NewRegister(bool wide) { return {registers_++, wide}; }
  Register Constant(std::uint64_t value, bool wide);
  // The address of a variable plus `offset`.
  Register AddressOf(const Symbol& variable, std::uint64_t offset, bool wide);
  Register carry() const { return kCarry; }

  Program Finish();

 private:
  struct Jump {
    std::string_view label;
    std::size_t instruction;
    std::size_t slot;
  };
  struct Scope {
    bool function = false;
    std::unordered_map<std::string_view, Symbol> symbols;
    std::vector<Declaration> register_ranges;
    std::unordered_map<std::string_view, std::uint32_t> labels;
    std::vector<Jump> jumps;
  };
  static constexpr Register kCarry{0, false};

  Symbol Place(const Declaration& variable);
  Symbol LookupInModule(std::string_view name);

  const Outline& outline_;
  VariableResolver resolve_;
  Program program_;
  std::uint32_t registers_ = 1;
  std::vector<Scope> scopes_;
  std::unordered_map<std::string_view, Symbol> module_symbols_;
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_tables_;
  std::map<std::pair<std::uint64_t, bool>, Register> constants_;
  std::vector<std::size_t> dynamic_shared_constants_;  // They lack its start until Finish().
  std::uint32_t dynamic_shared_alignment_ = 16;
};

}  // namespace kimi::ptx
