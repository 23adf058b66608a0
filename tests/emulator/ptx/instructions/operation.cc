#include "ptx/instructions/operation.h"

#include "ptx/decode/builder.h"

namespace kimi::ptx {

std::vector<Register> SourcesOf(Statement& s, const Operation& operation) {
  std::vector<Register> sources(operation.sources);
  for (int i = 0; i < operation.sources; ++i) {
    sources[i] = s.Source(s[i + 1], Has(operation.wide_sources, i));
  }
  return sources;
}

void Map(Statement& s, const Operation& operation) {
  const std::vector<Register> sources = SourcesOf(s, operation);
  s.Emit(operation.handler, {s.Result(s[0], operation.wide)}, sources);
}

Register Apply(Statement& s, const Operation& operation, const std::vector<Register>& sources) {
  s.Require(sources.size() == operation.sources);
  for (int i = 0; i < operation.sources; ++i) {
    s.Require(sources[i].wide == Has(operation.wide_sources, i));
  }
  return s.Emit(operation.handler, {s.Temporary(operation.wide)}, sources).operands[0];
}

void Deliver(Statement& s, Register value, Register result) {
  s.Require(value.wide == result.wide);
  if (s.IsFresh(value)) {
    s.builder().program().code.back().operands[0] = result;
    return;
  }
  const Operation copy =
      value.wide ? Vector([](U64 a) { return a; }) : Vector([](U32 a) { return a; });
  s.Emit(copy.handler, {result}, {value});
}

}  // namespace kimi::ptx
