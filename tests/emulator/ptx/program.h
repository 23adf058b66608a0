// A decoded kernel: a flat list of handlers over registers, with every call inlined.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/fault.h"
#include "ptx/lanes.h"

namespace kimi::ptx {

struct Instruction;
struct Warp;

// Executes an instruction for some lanes, never none. It reads all sources before it writes.
using Handler = void (*)(Warp& warp, const Instruction& in, Mask lanes);

// A register is one row of 32 words, or two rows if it has 64 bits. Predicates, immediates and
// special registers are rows too, so that handlers know one kind of operand. The bits of a word
// above a narrower register's width are unspecified.
struct Register {
  std::uint32_t row = 0;
  bool wide = false;
};

struct Type {
  enum Kind : std::uint8_t { kBits, kUnsigned, kSigned, kFloat, kBfloat, kPredicate };

  Kind kind = kBits;
  std::uint8_t bits = 32;  // Of one element.
  std::uint8_t elements = 1;

  std::uint32_t bytes() const { return bits * elements / 8; }
  bool wide() const { return bits == 64; }
  bool is_integer() const { return kind <= kSigned; }
  bool is_half() const { return (kind == kFloat || kind == kBfloat) && bits == 16; }
  bool operator==(const Type&) const = default;
};

inline constexpr Type kF32{Type::kFloat, 32};
inline constexpr Type kF64{Type::kFloat, 64};

enum class Space : std::uint8_t { kGeneric, kGlobal, kShared, kLocal, kParam };

// Where the other spaces appear among generic addresses. Constant memory is global memory here.
inline constexpr int kWindowBits = 40;
inline constexpr std::uint64_t kFirstWindow = std::uint64_t{0x7F} << 56;
constexpr std::uint64_t WindowOf(Space space) {
  return space <= Space::kGlobal ? 0 : kFirstWindow + (std::uint64_t(space) << kWindowBits);
}
constexpr Space SpaceOf(std::uint64_t generic) {
  const std::uint64_t window = (generic - kFirstWindow) >> kWindowBits;
  const bool known =
      window >= std::uint64_t(Space::kShared) && window <= std::uint64_t(Space::kParam);
  return known ? static_cast<Space>(window) : Space::kGlobal;
}

enum class Rounding : std::uint8_t { kNearest, kZero, kDown, kUp };

// What the suffixes of an instruction say, beyond the choice of its handler.
struct Modifiers {
  Type type;
  Type source_type;
  Space space = Space::kGeneric;
  Rounding rounding = Rounding::kNearest;
  bool strong = false;       // A volatile or atomic access, which may race with its like.
  std::uint8_t variant = 0;  // The handler's own.
};

// What the scheduler must do for an instruction.
enum class Flow : std::uint8_t {
  kPlain,
  kPoll,         // May be part of a spin loop, so others get a turn now and then.
  kJump,         // To `targets[0]`.
  kIndexedJump,  // To `targets[operands[0]]`.
  kExit,
  kMembers,      // Waits for the lanes that its last operand names.
  kWarpBarrier,  // The same, but they may wait at different instructions.
  kWholeWarp,    // Waits for all 32 lanes.
  kWarpgroup,    // Waits for all 128 threads; see Warpgroups.
  kBarrier,      // Arrives at a barrier of the block; see Barriers.
  kPhase,        // Is suspended until the phase of an mbarrier ends, or nothing else can run.
};

struct Instruction {
  Handler handler = nullptr;
  std::vector<Register> operands;  // Results first.
  Register guard;
  Mask guard_flip = 0;  // All lanes for `@!p`.
  // Diverged lanes run lowest rank first, which brings them together again.
  std::uint32_t rank = 0;
  bool guarded = false;
  bool counted = false;  // A PTX instruction may take several steps; this is the first.
  bool watched = false;  // It names a register that a wgmma may be using; see Products.
  Flow flow = Flow::kPlain;
  std::uint8_t results = 0;
  Modifiers modifiers;
  std::int64_t offset = 0;         // Added to the address operand.
  std::int64_t source_offset = 0;  // Added to the second address of a copy.
  Handler inner = nullptr;         // For a handler that wraps another.
  std::vector<std::uint32_t> targets;
  std::string_view mnemonic;
  std::uint32_t line = 0;  // In Program::lines.

  bool IsCopy() const { return operands.size() == 2 && mnemonic.starts_with("mov."); }
};

// A variable in shared or local memory.
struct Extent {
  std::uint32_t start = 0;
  std::uint32_t bytes = 0;
  std::string_view name;

  bool Contains(std::uint64_t address, std::uint32_t length) const {
    return address - start <= bytes && length <= bytes - (address - start);
  }
};

// The vectors come first, as x, y and z.
enum class Special : std::uint8_t {
  kTid = 0,
  kNtid = 3,
  kCtaid = 6,
  kNctaid = 9,
  kLaneId = 12,
  kWarpId,
  kSmId,
  kNsmId,
  kLanemaskEq,
  kLanemaskLt,
  kLanemaskLe,
  kLanemaskGt,
  kLanemaskGe,
  kDynamicSharedSize,
};

struct Program {
  struct Constant {
    Register where;
    std::uint64_t value = 0;
  };
  struct SpecialRegister {
    Register where;
    Special which{};
  };
  struct Line {
    std::string_view file;
    int number = 0;
    std::uint32_t caller = 0;  // The line that this one was inlined at, or 0.
  };

  std::vector<Instruction> code;
  std::uint32_t rows = 0;
  std::vector<Constant> constants;
  std::vector<SpecialRegister> specials;
  std::vector<Line> lines{1};  // Entry 0 stands for no line.

  // Variables lie apart, so that an overrun of one does not land in the next.
  std::vector<Extent> shared;
  std::uint32_t dynamic_shared_start = 0;
  std::vector<Extent> local;
  std::uint32_t frame_bytes = 0;

  bool has_wgmma = false;
  bool has_setmaxnreg = false;

  SourceLocation OutermostLocation(std::uint32_t line) const;
  // "a.h:3, inlined at b.cu:40"
  std::string DescribeLine(std::uint32_t line) const;
  // "st.shared.f32 at a.h:3, inlined at b.cu:40"
  std::string Describe(const Instruction& in) const;
};

}  // namespace kimi::ptx
