// The state of one warp, as handlers see it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>

#include "ptx/fault.h"
#include "ptx/lanes.h"
#include "ptx/program.h"

namespace kimi::ptx {

struct Block;

struct alignas(64) Row {
  Lanes<std::uint32_t> words;
};

struct Warp {
  Block* block = nullptr;
  int index = 0;
  Row* rows = nullptr;
  std::byte* frames = nullptr;  // Local memory, lane after lane.
  Mask threads = 0;             // The last warp of a block may lack some.
  Mask live = 0;                // Not yet exited.
  Mask waited = 0;              // Known to be past a griddepcontrol.wait.

  // `Word` is std::uint64_t for a wide register, else std::uint32_t.
  template <typename Word = std::uint32_t>
  Lanes<Word>& at(Register reg) const {
    return *reinterpret_cast<Lanes<Word>*>(rows + reg.row);
  }

  std::uint64_t Get(Register reg, int lane) const {
    return reg.wide ? at<std::uint64_t>(reg)[lane] : at(reg)[lane];
  }
  void Set(Register reg, int lane, std::uint64_t value) const {
    if (reg.wide) {
      at<std::uint64_t>(reg)[lane] = value;
    } else {
      at(reg)[lane] = static_cast<std::uint32_t>(value);
    }
  }

  template <typename Word>
  void Assign(Register reg, const Lanes<Word>& values, Mask lanes) const {
    Lanes<Word>& row = at<Word>(reg);
    if (lanes == kAllLanes) {
      for (int lane = 0; lane < kLanes; ++lane) row[lane] = values[lane];
      return;
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const Word take = -static_cast<Word>((lanes & kLaneBit[lane]) != 0);
      row[lane] = (values[lane] & take) | (row[lane] & ~take);
    }
  }

  // The lanes in which a predicate holds.
  Mask Test(Register predicate) const {
    const Lanes<std::uint32_t>& row = at(predicate);
    Mask mask = 0;
    for (int lane = 0; lane < kLanes; ++lane) mask |= kLaneBit[lane] & -Mask{row[lane] != 0};
    return mask;
  }
};

// Ends the launch by throwing a Fault, which Launch() returns.
[[noreturn]] void Raise(const Warp& warp, const Instruction& in, int lane, FaultKind kind,
                        const std::string& what);

}  // namespace kimi::ptx
