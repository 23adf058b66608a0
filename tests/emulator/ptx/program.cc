#include "ptx/program.h"

#include "ptx/text.h"

namespace kimi::ptx {

SourceLocation Program::OutermostLocation(std::uint32_t line) const {
  while (lines[line].caller != 0) line = lines[line].caller;
  return {std::string(lines[line].file), lines[line].number};
}

std::string Program::DescribeLine(std::uint32_t line) const {
  if (line == 0) return "an unknown line (compile with -lineinfo)";
  std::string text;
  for (; line != 0; line = lines[line].caller) {
    text += Concat(text.empty() ? "" : ", inlined at ", lines[line].file, ":", lines[line].number);
  }
  return text;
}

std::string Program::Describe(const Instruction& in) const {
  return Concat(in.mnemonic, " at ", DescribeLine(in.line));
}

}  // namespace kimi::ptx
