#include "ptx/decode/statement.h"

#include <algorithm>
#include <utility>

#include "ptx/decode/builder.h"
#include "ptx/instructions/instructions.h"
#include "ptx/text.h"

namespace kimi::ptx {

Statement::Statement(std::string_view first, Lexer& lexer, Builder& builder, std::uint32_t line)
    : builder_(builder), line_(line), mnemonic_(first) {
  if (first == "@") {
    if (lexer.Accept("!")) guard_flip_ = kAllLanes;
    guard_ = builder.Lookup(lexer.Next()).value;
    mnemonic_ = lexer.Next();
  }
  std::size_t dot = mnemonic_.find('.');
  opcode_ = mnemonic_.substr(0, dot);
  while (dot != std::string_view::npos) {
    const std::size_t start = dot + 1;
    dot = mnemonic_.find('.', start);
    suffixes_.push_back(mnemonic_.substr(start, dot - start));
  }
  try {
    while (!lexer.Accept(";")) {
      if (!operands_.empty()) lexer.Expect(",");
      operands_.push_back(ParseOperand(lexer));
    }
  } catch (const Unsupported& error) {
    throw Unsupported{Concat("the instruction ", mnemonic_, " (", error.what, ")")};
  }
}

bool Statement::IsOneOf(std::initializer_list<std::string_view> opcodes) const {
  return std::ranges::find(opcodes, opcode_) != opcodes.end();
}

bool Statement::HasSuffix(std::string_view suffix) const {
  return std::ranges::find(suffixes_, suffix) != suffixes_.end();
}

bool Statement::Take(std::string_view suffix) {
  const auto found = std::ranges::find(suffixes_, suffix);
  if (found == suffixes_.end()) return false;
  suffixes_.erase(found);
  return true;
}

int Statement::TakeAny(std::initializer_list<std::string_view> choices) {
  for (const std::string_view& choice : choices) {
    if (Take(choice)) return &choice - choices.begin();
  }
  return -1;
}

int Statement::TakeOne(std::initializer_list<std::string_view> choices) {
  const int choice = TakeAny(choices);
  Require(choice >= 0);
  return choice;
}

std::optional<Type> Statement::PeekType() const {
  for (const std::string_view suffix : suffixes_) {
    if (const auto type = ParseType(suffix)) return type;
  }
  return std::nullopt;
}

Type Statement::TakeType() {
  for (const std::string_view suffix : suffixes_) {
    if (const auto type = ParseType(suffix)) {
      Take(suffix);
      return *type;
    }
  }
  Reject();
}

std::optional<Rounding> Statement::TakeRounding() {
  const int choice = TakeAny({"rn", "rz", "rm", "rp"});
  if (choice < 0) return std::nullopt;
  return static_cast<Rounding>(choice);
}

const Operand& Statement::operator[](std::size_t i) {
  Require(i < operands_.size());
  operands_used_ = std::max(operands_used_, i + 1);
  return operands_[i];
}

std::vector<Operand> Statement::Elements(std::size_t i) {
  const Operand& operand = (*this)[i];
  if (operand.kind == Operand::kList || operand.kind == Operand::kPair) return operand.elements;
  return {operand};
}

Register Statement::LooseSource(const Operand& operand, bool wide) {
  Require(operand.kind < Operand::kAddress);
  if (operand.kind != Operand::kName) return Constant(operand.LiteralBits(wide), wide);
  const Symbol symbol = builder_.Lookup(operand.name);
  if (symbol.space != Space::kGeneric) return builder_.AddressOf(symbol, operand.value, wide);
  Require(operand.value == 0 && (symbol.value.wide || !wide));
  return operand.negated ? EmitNegation(*this, symbol.value) : symbol.value;
}

Register Statement::LooseResult(const Operand& operand, bool wide) {
  Require(operand.kind == Operand::kName);
  if (operand.name == "_") return Temporary(wide);
  const Symbol symbol = builder_.Lookup(operand.name);
  Require(symbol.space == Space::kGeneric && (symbol.value.wide || !wide));
  return symbol.value;
}

Register Statement::Source(const Operand& operand, bool wide) {
  const Register source = LooseSource(operand, wide);
  Require(source.wide == wide);
  return source;
}

Register Statement::Result(const Operand& operand, bool wide) {
  const Register result = LooseResult(operand, wide);
  Require(result.wide == wide);
  return result;
}

std::uint64_t Statement::Immediate(std::size_t i) {
  Require((*this)[i].kind == Operand::kInteger);
  return (*this)[i].value;
}

Register Statement::Temporary(bool wide) { return temporary_.emplace(builder_.NewRegister(wide)); }

bool Statement::IsFresh(Register value) const {
  if (!emitted_ || !temporary_ || temporary_->row != value.row) return false;
  const Instruction& last = builder_.program().code.back();
  return last.results == 1 && last.operands[0].row == value.row;
}

Register Statement::Constant(std::uint64_t value, bool wide) {
  return builder_.Constant(value, wide);
}

Instruction& Statement::Emit(Handler handler, const std::vector<Register>& results,
                             const std::vector<Register>& sources, Flow flow) {
  Instruction& in = builder_.program().code.emplace_back();
  in.handler = handler;
  in.operands.reserve(results.size() + sources.size());
  in.operands.assign(results.begin(), results.end());
  in.operands.insert(in.operands.end(), sources.begin(), sources.end());
  in.results = results.size();
  in.guarded = guarded();
  in.guard = guard_.value_or(Register{});
  in.guard_flip = guard_flip_;
  in.counted = !std::exchange(emitted_, true);
  in.flow = flow;
  in.modifiers = modifiers;
  in.mnemonic = mnemonic_;
  in.line = line_;
  return in;
}

void Statement::Reject() const { throw Unsupported{Concat("the instruction ", mnemonic_)}; }

void Statement::RequireSm90() const {
  if (builder_.outline().target >= 90) return;
  throw Unsupported{Concat("the instruction ", mnemonic_, " in PTX for a target before sm_90")};
}

void Statement::RequireSm90a() const {
  if (builder_.outline().target == 90 && builder_.outline().one_architecture) return;
  throw Unsupported{
      Concat("the instruction ", mnemonic_, " in PTX for a target other than sm_90a")};
}

void Statement::CheckAllTaken() const {
  Require(suffixes_.empty() && operands_used_ == operands_.size());
}

}  // namespace kimi::ptx
