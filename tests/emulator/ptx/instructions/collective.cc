// Exchanges between the lanes of a warp. The last operand names the lanes that take part, and may
// differ from lane to lane. None of them orders memory.
#include <algorithm>

#include "ptx/instructions/instructions.h"
#include "ptx/instructions/operation.h"

namespace kimi::ptx {
namespace {

enum ShuffleMode { kUp, kDown, kButterfly, kIndex };

// Operands: value and predicate results; value, lane, segment and limit, members. A lane that does
// not take part gives all ones, a NaN.
template <ShuffleMode kMode>
void Shuffle(Warp& warp, const Instruction& in, Mask lanes) {
  const Lanes<U32>& values = warp.at(in.operands[2]);
  const Lanes<U32>& steps = warp.at(in.operands[3]);
  const Lanes<U32>& controls = warp.at(in.operands[4]);
  const Lanes<U32>& members = warp.at(in.operands[5]);
  Lanes<U32> sources;
  Lanes<U32> in_range;
  for (S32 lane = 0; lane < kLanes; ++lane) {
    const S32 step = steps[lane] % kLanes;
    const S32 segment = (controls[lane] >> 8) % kLanes;
    const S32 limit = (lane & segment) | (controls[lane] % kLanes & ~segment);
    const S32 source = kMode == kUp          ? lane - step
                       : kMode == kDown      ? lane + step
                       : kMode == kButterfly ? lane ^ step
                                             : (lane & segment) | (step & ~segment);
    in_range[lane] = kMode == kUp ? source >= limit : source <= limit;
    sources[lane] = in_range[lane] != 0 ? source : lane;
  }
  Lanes<U32> results;
  for (int lane = 0; lane < kLanes; ++lane) results[lane] = values[sources[lane]];
  for (int lane = 0; lane < kLanes; ++lane) {
    results[lane] |= ((members[lane] & lanes) >> sources[lane] & 1) - 1;
  }
  warp.Assign(in.operands[0], results, lanes);
  warp.Assign(in.operands[1], in_range, lanes);
}

// Calls `visit` with each set of lanes that take part together.
template <typename Visit>
void ForEachTeam(const Warp& warp, const Instruction& in, Mask lanes, Visit visit) {
  while (lanes != 0) {
    const Mask team = lanes & warp.at(in.operands.back())[First(lanes)];
    visit(team);
    lanes &= ~team;
  }
}

void Broadcast(const Warp& warp, Register result, U32 value, Mask lanes) {
  Lanes<U32> values;
  values.fill(value);
  warp.Assign(result, values, lanes);
}

void Vote(Warp& warp, const Instruction& in, Mask lanes) {
  const Mask holds = warp.Test(in.operands[1]);
  ForEachTeam(warp, in, lanes, [&](Mask team) {
    const Mask yes = holds & team;
    const U32 answers[] = {yes == team, yes != 0, yes == team || yes == 0, yes};
    Broadcast(warp, in.operands[0], answers[in.modifiers.variant], team);
  });
}

// Operands: mask and predicate results; value, members. Variant 1 is .all.
void Match(Warp& warp, const Instruction& in, Mask lanes) {
  ForEachTeam(warp, in, lanes, [&](Mask team) {
    for (Mask left = team; left != 0;) {
      const U64 value = warp.Get(in.operands[2], First(left));
      Mask same = 0;
      for (const int lane : Each(left))
        same |= warp.Get(in.operands[2], lane) == value ? kLaneBit[lane] : 0;
      Broadcast(warp, in.operands[0], in.modifiers.variant == 0 || same == team ? same : 0, same);
      Broadcast(warp, in.operands[1], same == team, same);
      left &= ~same;
    }
  });
}

void Reduce(Warp& warp, const Instruction& in, Mask lanes) {
  const U32 sign = in.modifiers.type.kind == Type::kSigned ? 0x80000000 : 0;
  const Lanes<U32>& values = warp.at(in.operands[1]);
  ForEachTeam(warp, in, lanes, [&](Mask team) {
    U32 a = values[First(team)];
    for (const int lane : Each(team & (team - 1))) {
      const U32 b = values[lane];
      const bool less = (a ^ sign) < (b ^ sign);
      const U32 answers[] = {a + b, less ? a : b, less ? b : a, a & b, a | b, a ^ b};
      a = answers[in.modifiers.variant];
    }
    Broadcast(warp, in.operands[0], a, team);
  });
}

// Operands: the lane that is elected, and whether this is it; members.
void Elect(Warp& warp, const Instruction& in, Mask lanes) {
  ForEachTeam(warp, in, lanes, [&](Mask team) {
    Broadcast(warp, in.operands[0], First(team), team);
    Broadcast(warp, in.operands[1], 0, team);
    warp.Set(in.operands[1], First(team), 1);
  });
}

// For `d` or `d|p`.
std::vector<Register> TwoResults(Statement& s) {
  const std::vector<Operand> results = s.Elements(0);
  return {s.Result(results.at(0)), results.size() > 1 ? s.Result(results[1]) : s.Temporary()};
}

}  // namespace

bool DecodeCollective(Statement& s) {
  if (s.opcode() == "elect") {
    s.RequireSm90();
    s.TakeOne({"sync"});
    s.Emit(Elect, TwoResults(s), {s.Source(s[1])}, Flow::kMembers);
    return true;
  }
  if (!s.IsOneOf({"shfl", "vote", "match", "redux", "activemask"})) return false;
  const Type type = s.modifiers.type = s.TakeType();
  if (s.opcode() == "activemask") {
    s.Emit([](Warp& warp, const Instruction& in,
              Mask lanes) { Broadcast(warp, in.operands[0], lanes, lanes); },
           {s.Result(s[0])}, {});
    return true;
  }
  s.TakeOne({"sync"});
  std::vector<Register> sources = {s.Source(s[1], type.wide())};
  for (std::size_t i = 2; i <= (s.opcode() == "shfl" ? 4 : 2); ++i)
    sources.push_back(s.Source(s[i]));
  if (s.opcode() == "shfl") {
    const Handler modes[] = {Vectorized<&Shuffle<kUp>>(), Vectorized<&Shuffle<kDown>>(),
                             Vectorized<&Shuffle<kButterfly>>(), Vectorized<&Shuffle<kIndex>>()};
    s.Emit(modes[s.TakeOne({"up", "down", "bfly", "idx"})], TwoResults(s), sources, Flow::kMembers);
  } else if (s.opcode() == "vote") {
    s.modifiers.variant = s.TakeOne({"all", "any", "uni", "ballot"});
    s.Emit(Vote, {s.Result(s[0])}, sources, Flow::kMembers);
  } else if (s.opcode() == "match") {
    s.modifiers.variant = s.TakeOne({"any", "all"});
    s.Emit(Match, TwoResults(s), sources, Flow::kMembers);
  } else {
    s.Require(type.is_integer());
    s.modifiers.variant = s.TakeOne({"add", "min", "max", "and", "or", "xor"});
    s.Emit(Reduce, {s.Result(s[0])}, sources, Flow::kMembers);
  }
  return true;
}

}  // namespace kimi::ptx
