// One PTX instruction on its way to becoming steps of a Program.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "ptx/decode/syntax.h"
#include "ptx/program.h"

namespace kimi::ptx {

class Builder;

// The decoder of an opcode takes the suffixes that it understands and emits steps. Any suffix or
// operand left over makes the instruction unsupported, so nothing is silently ignored.
class Statement {
 public:
  // Reads an instruction whose first token, a guard's "@" or the mnemonic, was `first`.
  Statement(std::string_view first, Lexer& lexer, Builder& builder, std::uint32_t line);

  std::string_view opcode() const { return opcode_; }
  Builder& builder() const { return builder_; }

  bool IsOneOf(std::initializer_list<std::string_view> opcodes) const;

  bool HasSuffix(std::string_view suffix) const;
  bool Take(std::string_view suffix);
  // The position in `choices` of the one that was there, or -1.
  int TakeAny(std::initializer_list<std::string_view> choices);
  // The same, but one must be there.
  int TakeOne(std::initializer_list<std::string_view> choices);
  // The first suffix that names a type.
  Type TakeType();
  std::optional<Type> PeekType() const;
  std::optional<Rounding> TakeRounding();

  std::size_t size() const { return operands_.size(); }
  const Operand& operator[](std::size_t i);
  // The elements of a list or pair; any other operand is a list of one.
  std::vector<Operand> Elements(std::size_t i);

  // These check that a register has the stated width.
  Register Source(const Operand& operand, bool wide = false);
  Register Result(const Operand& operand, bool wide = false);
  // Loads, stores and conversions also take registers wider than their type.
  Register LooseSource(const Operand& operand, bool wide);
  Register LooseResult(const Operand& operand, bool wide);
  std::uint64_t Immediate(std::size_t i);

  Register Temporary(bool wide = false);
  // Whether `value` is the latest temporary and the last step's only result.
  bool IsFresh(Register value) const;
  Register Constant(std::uint64_t value, bool wide = false);

  // Appends a step with the statement's guard and `modifiers`. Valid until the next one.
  Instruction& Emit(Handler handler, const std::vector<Register>& results,
                    const std::vector<Register>& sources, Flow flow = Flow::kPlain);
  // Makes the steps that follow run for the lanes that the guard leaves out.
  void InvertGuard() { guard_flip_ = ~guard_flip_; }
  bool guarded() const { return guard_.has_value(); }

  void Require(bool condition) const {
    if (!condition) Reject();
  }
  [[noreturn]] void Reject() const;
  // Of the module's target.
  void RequireSm90() const;
  void RequireSm90a() const;
  void CheckAllTaken() const;

  Modifiers modifiers;

 private:
  Builder& builder_;
  std::uint32_t line_;
  std::optional<Register> guard_;
  Mask guard_flip_ = 0;
  std::string_view mnemonic_;
  std::string_view opcode_;
  std::vector<std::string_view> suffixes_;
  std::vector<Operand> operands_;
  std::size_t operands_used_ = 0;
  std::optional<Register> temporary_;
  bool emitted_ = false;
};

}  // namespace kimi::ptx
