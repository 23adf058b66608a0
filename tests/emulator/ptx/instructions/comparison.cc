// Comparisons and selections.
#include "ptx/instructions/float_steps.h"
#include "ptx/instructions/halves.h"
#include "ptx/instructions/instructions.h"

namespace kimi::ptx {
namespace {

// A comparison is the set of these that make it true.
enum Relation : U32 { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

U32 TakeRelations(Statement& s) {
  // In the order of their sets of relations, from 1.
  const int named = s.TakeAny(
      {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"});
  if (named >= 0) return named + 1;
  constexpr U32 kUnsigned[] = {kLess, kLess | kEqual, kGreater, kGreater | kEqual};
  return kUnsigned[s.TakeOne({"lo", "ls", "hi", "hs"})];
}

Operation Compare(Type type) {
  const auto make = []<typename T>(T) {
    return Vector([](T a, T b, U32 relations) {
      return relations & (a < b ? kLess : a == b ? kEqual : a > b ? kGreater : kUnordered);
    });
  };
  return type.is_integer() ? ForInteger(type, make) : ForFloat(type, make);
}

Operation Select(bool wide) {
  return wide ? Vector([](U64 a, U64 b, U32 c) { return c != 0 ? a : b; })
              : Vector([](U32 a, U32 b, U32 c) { return c != 0 ? a : b; });
}

// The predicates that `set` and `setp` compute: one for each element of a pair, else the
// comparison and, if `count` is 2, its complement.
std::vector<Register> EmitComparisons(Statement& s, Type type, std::size_t count) {
  const Register relations = s.Constant(TakeRelations(s));
  const bool flush = s.Take("ftz");
  std::vector<Register> results;
  for (int element = 0; element < type.elements; ++element) {
    std::vector<Register> sources;
    for (const int i : {1, 2}) {
      Register source = s.Source(s[i], type.wide());
      if (type.is_half()) source = Widen(s, type, source, element);
      sources.push_back(flush ? Flush(s, type, source) : source);
    }
    sources.push_back(relations);
    results.push_back(Apply(s, Compare(type), sources));
  }
  if (results.size() < count) results.push_back(EmitNegation(s, results[0]));
  s.Require(results.size() == count);
  for (const std::string_view logic : {"and", "or", "xor"}) {
    if (!s.Take(logic)) continue;
    const Register other = s.Source(s[3]);
    for (Register& result : results) result = EmitLogic(s, logic, result, other);
  }
  return results;
}

void DecodeSetp(Statement& s) {
  const std::vector<Operand> targets = s.Elements(0);
  const std::vector<Register> results = EmitComparisons(s, s.TakeType(), targets.size());
  for (std::size_t i = 0; i < targets.size(); ++i) Deliver(s, results[i], s.Result(targets[i]));
}

void DecodeSet(Statement& s) {
  const Type to = s.TakeType();
  const Type from = s.TakeType();
  U32 truth = to == kF32 ? std::bit_cast<U32>(1.0f) : ~0u;
  if (to.is_half()) truth = to.kind == Type::kBfloat ? Bfloat16::kOne : Float16::kOne;
  const std::vector<Register> results = EmitComparisons(s, from, from.elements);
  if (from.elements == 1) {
    s.Emit(Select(false).handler, {s.Result(s[0])}, {s.Constant(truth), s.Constant(0), results[0]});
    return;
  }
  const Operation pack = Vector([](U32 low, U32 high, U32 one) {
    return (low != 0 ? one : 0) | (high != 0 ? one << 16 : 0);
  });
  s.Emit(pack.handler, {s.Result(s[0])}, {results[0], results[1], s.Constant(truth & 0xFFFF)});
}

void DecodeSlct(Statement& s) {
  const bool wide = s.TakeType().wide();
  const Type by = s.TakeType();
  const Register chooser = s.Take("ftz") ? Flush(s, by, s.Source(s[3])) : s.Source(s[3]);
  const Register first =
      Apply(s, Compare(by), {chooser, s.Constant(0), s.Constant(kGreater | kEqual)});
  s.Emit(Select(wide).handler, {s.Result(s[0], wide)},
         {s.Source(s[1], wide), s.Source(s[2], wide), first});
}

}  // namespace

bool DecodeComparison(Statement& s) {
  if (s.opcode() == "setp") {
    DecodeSetp(s);
  } else if (s.opcode() == "selp") {
    Map(s, Select(s.TakeType().wide()));
  } else if (s.opcode() == "set") {
    DecodeSet(s);
  } else if (s.opcode() == "slct") {
    DecodeSlct(s);
  } else {
    return false;
  }
  return true;
}

}  // namespace kimi::ptx
