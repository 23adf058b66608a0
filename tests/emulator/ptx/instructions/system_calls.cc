// Device-side printf and assert. The operands are the addresses of the call's parameters.
#include <cstdio>
#include <cstring>
#include <string>

#include "ptx/execute/block.h"
#include "ptx/instructions/instructions.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

std::byte* Frame(const Warp& warp, int lane) {
  return warp.frames + lane * warp.block->program.frame_bytes;
}

// Reads the next value in a lane's frame, or 0 past its end.
template <typename T>
T Next(const Warp& warp, int lane, std::uint64_t& offset) {
  T value{};
  offset = AlignUp(offset, sizeof value) + sizeof value;
  if (offset - sizeof value < warp.block->program.frame_bytes) {
    std::memcpy(&value, Frame(warp, lane) + offset - sizeof value, sizeof value);
  }
  return value;
}

template <typename T>
T Argument(const Warp& warp, const Instruction& in, int lane, int i) {
  std::uint64_t offset = warp.Get(in.operands[i], lane);
  return Next<T>(warp, lane, offset);
}

void FailAssertion(Warp& warp, const Instruction& in, Mask lanes) {
  const int lane = First(lanes);
  const std::string condition = warp.block->global.ReadString(Argument<Address>(warp, in, lane, 0));
  Raise(warp, in, lane, FaultKind::kTrap, Concat("assertion `", condition, "` failed"));
}

void PrintFormatted(const Warp& warp, int lane, const std::string& format, std::uint64_t values) {
  for (std::size_t at = 0; at < format.size(); ++at) {
    const std::size_t end = format.find_first_not_of("0123456789.+- #hlz", at + 1);
    if (format[at] != '%' || end == format.npos) {
      std::putchar(format[at]);
      continue;
    }
    const std::string field = format.substr(at, end + 1 - at);
    const auto is = [&](std::string_view kinds) { return kinds.find(format[end]) != kinds.npos; };
    if (is("aAeEfFgG")) {
      std::printf(field.c_str(), Next<double>(warp, lane, values));
    } else if (is("s")) {
      std::printf(field.c_str(),
                  warp.block->global.ReadString(Next<Address>(warp, lane, values)).c_str());
    } else if (!is("cdiouxXp")) {
      std::putchar(format[end]);
    } else if (field.find_first_of("lzp") != field.npos) {
      std::printf(field.c_str(), Next<std::uint64_t>(warp, lane, values));
    } else {
      std::printf(field.c_str(), Next<std::uint32_t>(warp, lane, values));
    }
    at = end;
  }
}

// Operands: the result, the format, and a generic pointer to the values, which are in the frame.
void Print(Warp& warp, const Instruction& in, Mask lanes) {
  for (const int lane : Each(lanes)) {
    PrintFormatted(warp, lane, warp.block->global.ReadString(Argument<Address>(warp, in, lane, 1)),
                   Argument<Address>(warp, in, lane, 2) - WindowOf(Space::kLocal));
    std::memset(Frame(warp, lane) + warp.Get(in.operands[0], lane), 0, sizeof(int));
  }
}

}  // namespace

void DecodeSystemCall(Statement& s, std::string_view name, std::span<const Symbol> actuals) {
  std::vector<Register> addresses;
  for (const Symbol& actual : actuals) addresses.push_back(s.builder().AddressOf(actual, 0, false));
  if (name == "vprintf" && actuals.size() == 3) {
    s.Emit(Print, {}, addresses);
  } else if (name == "__assertfail" && !actuals.empty()) {
    s.Emit(FailAssertion, {}, addresses);
  } else {
    throw Unsupported{Concat("a call of ", name, ", which the module does not define")};
  }
}

}  // namespace kimi::ptx
