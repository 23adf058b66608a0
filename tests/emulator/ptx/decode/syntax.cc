#include "ptx/decode/syntax.h"

#include <bit>
#include <cstdlib>
#include <string>
#include <utility>

#include "ptx/text.h"

namespace kimi::ptx {
namespace {

Operand ParseLiteral(std::string_view token, bool minus) {
  const std::string_view prefix = token.substr(0, 2);
  const std::uint64_t sign = minus ? 1 : 0;
  if (prefix == "0f" || prefix == "0F") {
    return {.kind = Operand::kFloat32, .value = ParseInteger(token.substr(2), 16) ^ sign << 31};
  }
  if (prefix == "0d" || prefix == "0D") {
    return {.kind = Operand::kFloat64, .value = ParseInteger(token.substr(2), 16) ^ sign << 63};
  }
  if (token.find('.') != std::string_view::npos) {
    const double value = std::strtod(std::string(token).c_str(), nullptr);
    return {.kind = Operand::kFloat64, .value = std::bit_cast<std::uint64_t>(value) ^ sign << 63};
  }
  const std::uint64_t value = ParseInteger(token);
  return {.kind = Operand::kInteger, .value = minus ? -value : value};
}

std::uint64_t ParseOffset(Lexer& lexer) {
  std::uint64_t offset = 0;
  while (lexer.Accept("+") || lexer.Peek() == "-") {
    offset += lexer.Accept("-") ? -lexer.NextInteger() : lexer.NextInteger();
  }
  return offset;
}

// Reads the state space and the attributes that all names of a directive share.
Declaration ParseAttributes(Lexer& lexer) {
  Declaration common{.space = lexer.Next()};
  std::uint32_t vector = 1;
  std::uint32_t alignment = 0;
  bool pointer = false;  // What follows `.ptr` describes the memory pointed at.
  while (lexer.Peek().starts_with('.')) {
    const std::string_view word = lexer.Next();
    if (const auto type = ParseType(word.substr(1))) {
      common.type = *type;
    } else if (word == ".align") {
      const std::uint64_t value = lexer.NextInteger();
      if (!pointer) alignment = value;
    } else if ((word == ".v2" || word == ".v4") && common.space != ".reg") {
      vector = word[2] - '0';
    } else if (word == ".ptr") {
      pointer = true;
    } else if (word == ".attribute") {
      lexer.SkipPast(")");
    } else if (!pointer) {
      throw Unsupported{Concat("a declaration with ", word)};
    }
  }
  common.bytes = common.type.bytes() * vector;
  common.alignment = alignment != 0 ? alignment : common.bytes;
  return common;
}

Declaration ParseName(Lexer& lexer, Declaration declaration) {
  declaration.name = lexer.Next();
  if (lexer.Accept("<")) {
    declaration.registers = lexer.NextInteger();
    lexer.Expect(">");
  }
  while (lexer.Accept("[")) {
    declaration.bytes *= lexer.Peek() == "]" ? 0 : lexer.NextInteger();
    lexer.Expect("]");
  }
  if (lexer.Accept("=")) {
    declaration.initializer = lexer.rest();
    if (lexer.Peek() == "{") lexer.SkipBraces();
    while (lexer.Peek() != ";") lexer.Next();
    declaration.initializer.remove_suffix(lexer.rest().size());
  }
  return declaration;
}

std::vector<Declaration> ParseParameters(Lexer& lexer) {
  std::vector<Declaration> parameters;
  if (!lexer.Accept("(")) return parameters;
  while (!lexer.Accept(")")) {
    parameters.push_back(ParseName(lexer, ParseAttributes(lexer)));
    lexer.Accept(",");
  }
  return parameters;
}

std::uint32_t ParseVolume(Lexer& lexer) {
  std::uint32_t volume = lexer.NextInteger();
  while (lexer.Accept(",")) volume *= lexer.NextInteger();
  return volume;
}

void ParseFunction(Lexer& lexer, Outline& outline) {
  Function function{.is_kernel = lexer.Next() == ".entry"};
  function.results = ParseParameters(lexer);
  const std::string_view name = lexer.Next();
  function.parameters = ParseParameters(lexer);
  while (lexer.Peek() != "{") {
    const std::string_view word = lexer.Next();
    if (word == ";") return;  // Only a prototype.
    if (word == ".pragma") lexer.SkipPast(";");
    if (word == ".maxntid" || word == ".reqntid") function.max_threads = ParseVolume(lexer);
    if (word == ".reqnctapercluster") function.cluster_blocks = ParseVolume(lexer);
    if (word == ".minnctapersm") function.min_blocks = lexer.NextInteger();
    if (word == ".maxnreg") function.max_registers = lexer.NextInteger();
  }
  function.body = lexer.SkipBraces();
  outline.functions[name] = std::move(function);
}

}  // namespace

std::optional<Type> ParseType(std::string_view name) {
  if (name == "pred") return Type{Type::kPredicate};
  if (name == "bf16") return Type{Type::kBfloat, 16};
  if (name == "bf16x2") return Type{Type::kBfloat, 16, 2};
  if (name == "f16x2") return Type{Type::kFloat, 16, 2};
  const std::size_t kind = name.empty() ? name.npos : std::string_view("busf").find(name[0]);
  if (kind == name.npos) return std::nullopt;
  const std::string_view bits = name.substr(1);
  if (bits != "8" && bits != "16" && bits != "32" && bits != "64") return std::nullopt;
  return Type{static_cast<Type::Kind>(kind), static_cast<std::uint8_t>(ParseInteger(bits))};
}

std::uint64_t Operand::LiteralBits(bool wide) const {
  if (kind == kFloat32 && wide) {
    return std::bit_cast<std::uint64_t, double>(std::bit_cast<float, std::uint32_t>(value));
  }
  if (kind == kFloat64 && !wide) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  }
  return value;
}

Operand ParseOperand(Lexer& lexer) {
  Operand operand;
  if (lexer.Accept("[")) {
    operand.kind = Operand::kAddress;
    operand.elements.push_back(ParseOperand(lexer));
    if (operand.elements[0].kind == Operand::kName)
      std::swap(operand.value, operand.elements[0].value);
    if (lexer.Accept(",")) operand.elements.push_back(ParseOperand(lexer));
    lexer.Expect("]");
    return operand;
  }
  if (lexer.Peek() == "{" || lexer.Peek() == "(") {
    operand.kind = Operand::kList;
    const std::string_view closing = lexer.Next() == "{" ? "}" : ")";
    while (!lexer.Accept(closing)) {
      operand.elements.push_back(ParseOperand(lexer));
      lexer.Accept(",");
    }
    return operand;
  }
  operand.negated = lexer.Accept("!");
  const bool minus = lexer.Accept("-");
  operand.name = lexer.Next();
  if (minus || (operand.name[0] >= '0' && operand.name[0] <= '9')) {
    return ParseLiteral(operand.name, minus);
  }
  if (operand.name == "WARP_SZ") return {.kind = Operand::kInteger, .value = kLanes};
  if (operand.name == "generic" && lexer.Accept("(")) {
    operand.name = lexer.Next();
    lexer.Expect(")");
  }
  operand.value = ParseOffset(lexer);
  if (!lexer.Accept("|")) return operand;
  return {.kind = Operand::kPair, .elements = {operand, ParseOperand(lexer)}};
}

bool IsStateSpace(std::string_view token) {
  return token == ".reg" || token == ".param" || token == ".shared" || token == ".local" ||
         token == ".global" || token == ".const";
}

std::vector<Declaration> ParseDeclarations(Lexer& lexer) {
  const Declaration common = ParseAttributes(lexer);
  std::vector<Declaration> declarations;
  do {
    declarations.push_back(ParseName(lexer, common));
  } while (lexer.Accept(","));
  lexer.Expect(";");
  return declarations;
}

Outline ParseOutline(std::string_view text) {
  Outline outline;
  Lexer lexer(text);
  while (!lexer.done()) {
    const std::string_view word = lexer.Peek();
    if (word == ".entry" || word == ".func") {
      ParseFunction(lexer, outline);
    } else if (IsStateSpace(word)) {
      for (const Declaration& variable : ParseDeclarations(lexer)) {
        outline.variables[variable.name] = variable;
      }
    } else if (word == ".version" || word == ".address_size" || word == ".pragma") {
      lexer.SkipLine();
    } else if (lexer.Accept(".target")) {
      const std::string number = std::string(lexer.Peek()).erase(0, 3);  // After "sm_".
      outline.target = static_cast<int>(std::strtol(number.c_str(), nullptr, 10));
      outline.one_architecture = number.ends_with('a');
      lexer.SkipLine();
    } else if (lexer.Accept(".file")) {
      const std::uint64_t index = lexer.NextInteger();
      outline.files[index] = lexer.Peek().substr(lexer.done() ? 0 : 1, lexer.Peek().size() - 2);
      lexer.SkipLine();
    } else if (lexer.Accept(".section")) {
      while (lexer.Peek() != "{") lexer.Next();
      lexer.SkipBraces();
    } else if (!lexer.Accept(".visible") && !lexer.Accept(".extern") && !lexer.Accept(".weak")) {
      throw Unsupported{Concat("'", word, "' at the top level of the module")};
    }
  }
  return outline;
}

}  // namespace kimi::ptx
