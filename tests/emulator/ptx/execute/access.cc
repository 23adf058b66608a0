#include "ptx/execute/access.h"

#include <algorithm>

#include "ptx/execute/block.h"
#include "ptx/text.h"

namespace kimi::ptx {
namespace {

void ResolveLocal(Access& access) {
  const Program& program = access.warp.block->program;
  access.CheckBounds(program.local, "local");
  for (const int lane : Each(access.lanes)) {
    access.data[lane] = access.warp.frames + lane * program.frame_bytes + access.addresses[lane];
  }
}

void ResolveParameter(Access& access) {
  std::vector<std::byte>& arguments = access.warp.block->arguments;
  const Extent all{0, static_cast<std::uint32_t>(arguments.size())};
  for (const int lane : Each(access.lanes)) {
    if (access.writes() || !all.Contains(access.addresses[lane], access.bytes)) {
      access.Raise(lane, FaultKind::kOutOfBounds,
                   Concat(access.Describe(), " at offset ", std::int64_t(access.addresses[lane]),
                          " of the kernel's ", all.bytes, " bytes of read-only parameters"));
    }
    access.data[lane] = arguments.data() + access.addresses[lane];
  }
}

}  // namespace

void ResolveAligned(Access& access, Space space) {
  Block& block = *access.warp.block;
  switch (space) {
    case Space::kGlobal:
      return block.global.Resolve(access);
    case Space::kShared:
      return block.shared.Resolve(access);
    case Space::kLocal:
      return ResolveLocal(access);
    case Space::kParam:
      return ResolveParameter(access);
    case Space::kGeneric:
      break;
  }
  const Mask all = access.lanes;
  for (Mask left = all; left != 0; left &= ~access.lanes) {
    const Space found = SpaceOf(access.addresses[First(left)]);
    access.lanes = 0;
    for (const int lane : Each(left)) {
      if (SpaceOf(access.addresses[lane]) != found) continue;
      access.lanes |= kLaneBit[lane];
      access.addresses[lane] -= WindowOf(found);
    }
    ResolveAligned(access, found);
  }
  access.lanes = all;
}

void Access::Aim(Register base, std::int64_t offset) {
  if (base.wide) {
    const Lanes<std::uint64_t>& row = warp.at<std::uint64_t>(base);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = row[lane] + offset;
  } else {
    const Lanes<std::uint32_t>& row = warp.at(base);
    const auto narrow = static_cast<std::uint32_t>(offset);
    for (int lane = 0; lane < kLanes; ++lane) addresses[lane] = row[lane] + narrow;
  }
}

void Access::CheckAlignment(std::uint32_t alignment) const {
  std::uint64_t bits = 0;
  for (const std::uint64_t address : addresses) bits |= address;
  if ((bits & (alignment - 1)) == 0) return;
  for (const int lane : Each(lanes)) {
    if ((addresses[lane] & (alignment - 1)) == 0) continue;
    Raise(lane, FaultKind::kMisaligned, Concat(Describe(), " at ", Hex(addresses[lane])));
  }
}

void Access::CheckBounds(const std::vector<Extent>& extents, std::string_view space) const {
  Extent current;
  for (const int lane : Each(lanes)) {
    const std::uint64_t address = addresses[lane];
    if (current.Contains(address, bytes)) [[likely]] {
      continue;
    }
    const auto distance = [&](const Extent& extent) {
      if (address < extent.start) return extent.start - address;
      return std::max<std::uint64_t>(address - extent.start, extent.bytes) - extent.bytes;
    };
    if (!extents.empty()) current = std::ranges::min(extents, {}, distance);
    if (current.Contains(address, bytes)) continue;
    Raise(lane, FaultKind::kOutOfBounds,
          Concat(Describe(), " of ", space, " memory at offset ",
                 std::int64_t(address - current.start), " of ", current.name, ", which has ",
                 current.bytes, " bytes"));
  }
}

std::string Access::Describe() const {
  return Concat(bytes, "-byte ", !writes() ? "read" : reads() ? "atomic update" : "write");
}

void Access::Raise(int lane, FaultKind fault, const std::string& what) const {
  ptx::Raise(warp, in, issuer >= 0 ? issuer : lane, fault, what);
}

void Resolve(Access& access, Space space) {
  access.CheckAlignment(access.bytes);
  ResolveAligned(access, space);
}

}  // namespace kimi::ptx
