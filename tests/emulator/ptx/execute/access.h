// One warp instruction's access to memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "ptx/execute/warp.h"

namespace kimi::ptx {

enum class AccessKind : std::uint8_t {
  kRead,
  kBulkRead,  // By TMA, which may take bytes that nothing wrote. They are 0xFF, a NaN.
  kWarpRead,  // By the warp as a whole, as ldmatrix reads; the lanes only supply addresses.
  kWrite,
  kUpdate,      // An atomic read and write.
  kAsyncWrite,  // Its target is in flight until SharedMemory::Complete().
};

struct Access {
  Access(Warp& by, const Instruction& instruction, AccessKind how, std::uint32_t size, Mask active)
      : warp(by), in(instruction), kind(how), bytes(size), lanes(active) {}

  bool reads() const { return kind <= AccessKind::kWarpRead || kind == AccessKind::kUpdate; }
  bool writes() const { return kind >= AccessKind::kWrite; }

  // Takes each lane's address from `base + offset`.
  void Aim(Register base, std::int64_t offset);
  void CheckAlignment(std::uint32_t alignment) const;
  // Faults unless each lane stays within one of `extents`.
  void CheckBounds(const std::vector<Extent>& extents, std::string_view space) const;

  // "4-byte read"
  std::string Describe() const;
  [[noreturn]] void Raise(int lane, FaultKind fault, const std::string& what) const;

  Warp& warp;
  const Instruction& in;
  AccessKind kind;
  std::uint32_t bytes;  // For each lane.
  Mask lanes;
  Lanes<std::uint64_t> addresses;
  int issuer = -1;      // If one lane makes the whole access, and `lanes` only number its pieces.
  bool counted = true;  // As wavefronts, if it is to shared memory.

  // What Resolve() finds.
  Lanes<std::byte*> data;
  // Lanes whose store to shared memory races only with another execution of the same instruction.
  // That is harmless if it stores what is already there, which the caller must check.
  Mask repeats = 0;
};

// Runs every check on an access to `space`, counts it, and fills in `data`.
void Resolve(Access& access, Space space);
// The same, but the caller has checked the alignment.
void ResolveAligned(Access& access, Space space);

}  // namespace kimi::ptx
