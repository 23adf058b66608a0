#include "ptx/decode/decoder.h"

#include <algorithm>
#include <array>
#include <map>

#include "ptx/decode/statement.h"
#include "ptx/instructions/instructions.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

constexpr std::string_view kReturnLabel = "(return)";

class Decoder {
 public:
  Decoder(const Outline& outline, const VariableResolver& resolve)
      : outline_(outline), builder_(outline, resolve) {}

  Program Decode(const Function& function, const std::vector<Parameter>& parameters) {
    if (function.cluster_blocks != 1) throw Unsupported{"a cluster of more than one block"};
    builder_.OpenScope(true);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      builder_.Bind(function.parameters[i].name,
                    {.space = Space::kParam, .address = parameters[i].offset});
    }
    DecodeBody(function);
    builder_.program().code.push_back({.flow = Flow::kExit, .mnemonic = "exit", .line = line_});
    return builder_.Finish();
  }

  Fault Failure(std::string_view kernel, const Unsupported& error) {
    const Program& program = builder_.program();
    return {FaultKind::kUnsupported,
            Concat(Name(FaultKind::kUnsupported), ": ", error.what, "\n  in kernel ", kernel,
                   "\n  at ", program.DescribeLine(line_)),
            program.OutermostLocation(line_)};
  }

 private:
  using Position = std::array<std::uint64_t, 3>;  // File, line and column.

  // Closes the function's scope, which the caller has opened.
  void DecodeBody(const Function& function) {
    callers_.push_back(&function);
    const std::uint32_t call_line = line_;
    Lexer lexer(function.body);
    while (!lexer.done()) {
      if (IsStateSpace(lexer.Peek())) {
        for (const Declaration& name : ParseDeclarations(lexer)) builder_.Declare(name);
        continue;
      }
      const std::string_view token = lexer.Next();
      if (token == "{") {
        builder_.OpenScope(false);
      } else if (token == "}") {
        builder_.CloseScope();
      } else if (token == ".loc") {
        DecodeLocation(lexer, call_line);
      } else if (token == ".pragma") {
        lexer.SkipPast(";");
      } else if (lexer.Accept(":")) {
        DecodeLabel(token, lexer);
      } else if (token != ";") {
        Statement statement(token, lexer, builder_, line_);
        DecodeStatement(statement);
        statement.CheckAllTaken();
      }
    }
    builder_.PlaceLabel(kReturnLabel);
    builder_.CloseScope();
    callers_.pop_back();
  }

  void DecodeLocation(Lexer& lexer, std::uint32_t caller) {
    const auto read = [&] {
      return Position{lexer.NextInteger(), lexer.NextInteger(), lexer.NextInteger()};
    };
    const Position position = read();
    if (lexer.Accept(",")) {
      lexer.SkipPast("inlined_at");
      const Position site = read();
      const auto known = latest_line_.find(site);
      caller = known != latest_line_.end() ? known->second : AddLine(site, caller);
    }
    // Line 0 marks code that the compiler made up; its neighbour's line says more.
    if (position[1] != 0) line_ = AddLine(position, caller);
  }

  std::uint32_t AddLine(const Position& position, std::uint32_t caller) {
    const auto file = outline_.files.find(position[0]);
    std::vector<Program::Line>& lines = builder_.program().lines;
    lines.push_back(
        {file == outline_.files.end() ? "" : file->second, static_cast<int>(position[1]), caller});
    return latest_line_[position] = lines.size() - 1;
  }

  void DecodeLabel(std::string_view name, Lexer& lexer) {
    if (!lexer.Accept(".branchtargets")) return builder_.PlaceLabel(name);
    std::vector<std::string_view> labels;
    do {
      labels.push_back(lexer.Next());
    } while (lexer.Accept(","));
    builder_.DeclareBranchTable(name, std::move(labels));
  }

  void DecodeStatement(Statement& s) {
    const std::string_view opcode = s.opcode();
    if (opcode != "bra" && opcode != "brx" && opcode != "ret" && opcode != "exit" &&
        opcode != "call") {
      return DecodeInstruction(s);
    }
    s.Take("uni");
    if (opcode == "call") {
      DecodeCall(s);
    } else if (opcode == "brx") {
      s.TakeOne({"idx"});
      s.Emit(nullptr, {}, {s.Source(s[0])}, Flow::kIndexedJump);
      builder_.JumpTo(s[1].name);
    } else if (opcode == "exit" || (opcode == "ret" && callers_.size() == 1)) {
      s.Emit(nullptr, {}, {}, Flow::kExit);
    } else {
      s.Emit(nullptr, {}, {}, Flow::kJump);
      builder_.JumpTo(opcode == "ret" ? kReturnLabel : s[0].name);
    }
  }

  // Inlines the callee. Its parameters are other names for the caller's.
  void DecodeCall(Statement& s) {
    const std::size_t at = s[0].kind == Operand::kList ? 1 : 0;
    const std::string_view name = s[at].name;
    std::vector<Symbol> actuals;
    for (const std::size_t list : {at - 1, at + 1}) {
      if (list >= s.size()) continue;
      for (const Operand& actual : s.Elements(list))
        actuals.push_back(builder_.Lookup(actual.name));
    }
    const auto found = outline_.functions.find(name);
    if (found == outline_.functions.end()) return DecodeSystemCall(s, name, actuals);
    const Function& callee = found->second;
    if (std::ranges::count(callers_, &callee) != 0)
      throw Unsupported{Concat("recursion in ", name)};
    s.Require(actuals.size() == callee.results.size() + callee.parameters.size());

    builder_.OpenScope(true);
    auto actual = actuals.begin();
    for (const Declaration& formal : callee.results) builder_.Bind(formal.name, *actual++);
    for (const Declaration& formal : callee.parameters) builder_.Bind(formal.name, *actual++);
    if (s.guarded()) {
      s.InvertGuard();
      s.Emit(nullptr, {}, {}, Flow::kJump);
      builder_.JumpTo(kReturnLabel);
    }
    const std::uint32_t call_line = line_;
    DecodeBody(callee);
    line_ = call_line;
  }

  const Outline& outline_;
  Builder builder_;
  std::vector<const Function*> callers_;
  std::map<Position, std::uint32_t> latest_line_;
  std::uint32_t line_ = 0;
};

// The most that its launch bounds allow.
std::uint32_t RegistersOf(const Function& function) {
  constexpr std::uint32_t kOfMultiprocessor = 65536;
  constexpr std::uint32_t kGranule = 8;
  const std::uint32_t threads =
      AlignUp(std::max(function.max_threads, 1U), kWarpgroupWarps * kLanes) * function.min_blocks;
  return std::min(function.max_registers, kOfMultiprocessor / threads) / kGranule * kGranule;
}

}  // namespace

Kernel DecodeKernel(std::string_view name, const Outline& outline,
                    const VariableResolver& resolve) {
  const Function& function = outline.functions.at(name);
  Kernel kernel{.name = std::string(name), .max_threads = function.max_threads};
  for (const Declaration& parameter : function.parameters) {
    const std::uint32_t offset = AlignUp(kernel.parameter_bytes, parameter.alignment);
    kernel.parameters.push_back({offset, static_cast<std::uint32_t>(parameter.bytes)});
    kernel.parameter_bytes = offset + parameter.bytes;
  }
  Decoder decoder(outline, resolve);
  try {
    kernel.program = std::make_shared<Program>(decoder.Decode(function, kernel.parameters));
  } catch (const Unsupported& error) {
    kernel.error = decoder.Failure(name, error);
    return kernel;
  }
  for (const Extent& variable : kernel.program->shared)
    kernel.static_shared_bytes += variable.bytes;
  for (const Extent& variable : kernel.program->local) kernel.local_bytes += variable.bytes;
  if (kernel.program->has_setmaxnreg) kernel.registers = RegistersOf(function);
  return kernel;
}

}  // namespace kimi::ptx
