// The grammar of PTX: operands, declarations and the outline of a module.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptx/decode/lexer.h"
#include "ptx/program.h"

namespace kimi::ptx {

// From a name without its dot, such as "bf16x2".
std::optional<Type> ParseType(std::string_view name);

struct Operand {
  enum Kind : std::uint8_t {
    kName,     // `name`, plus `value`.
    kInteger,  // `value`.
    kFloat32,  // The bits in `value`.
    kFloat64,
    kAddress,  // [elements[0] + value], and perhaps a list of coordinates
    kList,     // {elements} or (elements)
    kPair,     // elements[0]|elements[1]
  };

  Kind kind = kName;
  bool negated = false;  // !name
  std::string_view name;
  std::uint64_t value = 0;
  std::vector<Operand> elements;

  // The bits of a literal that is used as an operand of 64 bits, or of fewer.
  std::uint64_t LiteralBits(bool wide) const;
};

Operand ParseOperand(Lexer& lexer);

// One name of a `.reg`, `.param`, `.shared`, `.local`, `.global` or `.const` directive.
struct Declaration {
  std::string_view space;  // With its dot.
  std::string_view name;
  Type type;
  std::uint64_t bytes = 0;  // 0 for an array of unstated size.
  std::uint32_t alignment = 1;
  std::uint32_t registers = 0;   // The 18 of `%r<18>`.
  std::string_view initializer;  // Unparsed.
};

bool IsStateSpace(std::string_view token);

// Reads a directive up to its semicolon.
std::vector<Declaration> ParseDeclarations(Lexer& lexer);

struct Function {
  bool is_kernel = false;
  std::vector<Declaration> results;
  std::vector<Declaration> parameters;
  std::uint32_t max_threads = 0;
  std::uint32_t min_blocks = 1;  // On a multiprocessor.
  std::uint32_t max_registers = 255;
  std::uint32_t cluster_blocks = 1;
  std::string_view body;  // Unparsed, with its braces.
};

// What a module defines at its top level.
struct Outline {
  int target = 0;
  bool one_architecture = false;  // The "a" of sm_90a.
  std::unordered_map<std::string_view, Function> functions;
  std::unordered_map<std::string_view, Declaration> variables;
  std::unordered_map<std::uint64_t, std::string_view> files;
};

Outline ParseOutline(std::string_view text);

}  // namespace kimi::ptx
