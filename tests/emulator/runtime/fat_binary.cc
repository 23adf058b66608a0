#include "emulator/runtime/fat_binary.h"

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "emulator/runtime/errors.h"

namespace kimi::emulator {
namespace {

struct Wrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const char* container;
};

struct ContainerHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t payload_bytes;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_bytes;
  std::uint64_t payload_bytes;
  std::uint32_t unused[3];
  std::uint32_t capability;
  std::uint64_t name;
  std::uint64_t flags;
};

constexpr std::uint32_t kContainerMagic = 0xBA55ED50;
constexpr std::uint16_t kPtx = 1;
constexpr std::uint16_t kMachineCode = 2;
constexpr std::uint64_t kCompressed = 0x2000 | 0x8000;  // With LZ4 or Zstandard.
constexpr std::uint64_t kOneArchitecture = 0x100000;    // The "a" of sm_90a.

struct Entry {
  std::uint16_t kind;
  int capability;
  bool one_architecture;
  bool compressed;
  std::string_view payload;

  // A driver prefers the greater.
  std::pair<int, bool> target() const { return {capability, one_architecture}; }

  bool RunsOn(int card) const {
    if (one_architecture) return capability == card;
    return capability <= card && (kind == kPtx || capability / 10 == card / 10);
  }
};

template <typename T>
T Read(const void* data, std::uint64_t offset = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(data) + offset, sizeof(value));
  return value;
}

std::vector<Entry> ReadEntries(const void* wrapper) {
  const char* const container = Read<Wrapper>(wrapper).container;
  const auto header = Read<ContainerHeader>(container);
  if (header.magic != kContainerMagic) Unimplemented("a fat binary of unknown format");
  std::vector<Entry> entries;
  const char* next = container + header.header_bytes;
  for (const char* const end = next + header.payload_bytes; next < end;) {
    const auto entry = Read<EntryHeader>(next);
    next += entry.header_bytes;
    entries.push_back({.kind = entry.kind,
                       .capability = static_cast<int>(entry.capability),
                       .one_architecture = (entry.flags & kOneArchitecture) != 0,
                       .compressed = (entry.flags & kCompressed) != 0,
                       .payload = {next, entry.payload_bytes}});
    next += entry.payload_bytes;
  }
  return entries;
}

const Entry* FindBest(const std::vector<Entry>& entries, std::uint16_t kind, int card) {
  const Entry* best = nullptr;
  for (const Entry& entry : entries) {
    if (entry.kind != kind || !entry.RunsOn(card)) continue;
    if (best == nullptr || entry.target() > best->target()) best = &entry;
  }
  return best;
}

// Machine code is an ELF file, whose section .nv.info is a list of attributes of its symbols.
std::map<std::string, int> ReadRegisterCounts(const char* elf) {
  struct Attribute {
    std::uint8_t format;
    std::uint8_t id;
    std::uint16_t bytes;  // That follow, if the format is kSized.
  };
  constexpr std::uint8_t kSized = 4;
  constexpr std::uint8_t kRegisterCount = 0x2F;  // Followed by a symbol's index and the count.

  const auto file = Read<Elf64_Ehdr>(elf);
  const auto section = [&](std::uint64_t index) {
    return Read<Elf64_Shdr>(elf, file.e_shoff + index * file.e_shentsize);
  };
  const char* const section_names = elf + section(file.e_shstrndx).sh_offset;
  std::map<std::string, int> registers;
  for (int index = 0; index < file.e_shnum; ++index) {
    const Elf64_Shdr info = section(index);
    if (std::string_view(section_names + info.sh_name) != ".nv.info") continue;
    const Elf64_Shdr symbols = section(info.sh_link);
    const char* const names = elf + section(symbols.sh_link).sh_offset;
    for (std::uint64_t at = info.sh_offset; at < info.sh_offset + info.sh_size;) {
      const auto attribute = Read<Attribute>(elf, at);
      at += sizeof(attribute);
      if (attribute.format != kSized) continue;
      if (attribute.id == kRegisterCount) {
        const std::uint64_t symbol = Read<std::uint32_t>(elf, at) * sizeof(Elf64_Sym);
        const char* const name = names + Read<Elf64_Sym>(elf, symbols.sh_offset + symbol).st_name;
        registers[name] = Read<std::int32_t>(elf, at + sizeof(std::uint32_t));
      }
      at += attribute.bytes;
    }
  }
  return registers;
}

}  // namespace

std::optional<Image> SelectImage(const void* wrapper, int capability) {
  const std::vector<Entry> entries = ReadEntries(wrapper);
  const Entry* const code = FindBest(entries, kMachineCode, capability);
  const Entry* ptx = nullptr;
  if (code == nullptr) {
    ptx = FindBest(entries, kPtx, capability);
    if (ptx == nullptr) return std::nullopt;
  } else {
    for (const Entry& entry : entries) {
      if (entry.kind == kPtx && entry.target() == code->target()) ptx = &entry;
    }
    if (ptx == nullptr) {
      Unimplemented("machine code for sm_" + std::to_string(code->capability) +
                    " that has no PTX beside it; embed both");
    }
  }
  if (ptx->compressed) Unimplemented("compressed PTX; compile with --no-compress");

  Image image = {.ptx = std::string(ptx->payload.substr(0, ptx->payload.find('\0'))),
                 .ptx_version = ptx->capability,
                 .binary_version = code != nullptr ? code->capability : capability};
  if (code != nullptr && !code->compressed) {
    image.registers = ReadRegisterCounts(code->payload.data());
  }
  return image;
}

}  // namespace kimi::emulator
