#include "checkpoint/zero_runs.h"

#include <algorithm>
#include <vector>

#include "base/errors.h"

namespace kimi {
namespace {

constexpr Index kLeastCut = 4;
constexpr Index kChanceZeros = 16;                   // Dense weights never have so many together.
constexpr Index kNeighbourBytes = Index{128} << 10;  // More than any published row.

Index LongestZeros(std::span<const std::byte> bytes) {
  Index longest = 0;
  Index length = 0;
  for (const std::byte byte : bytes) {
    length = byte == std::byte{0} ? length + 1 : 0;
    longest = std::max(longest, length);
  }
  return longest;
}

}  // namespace

Index LeadingZeros(std::span<const std::byte> bytes) {
  std::size_t count = 0;
  while (count + 8 <= bytes.size() && LoadUnaligned<std::uint64_t>(&bytes[count]) == 0) count += 8;
  while (count < bytes.size() && bytes[count] == std::byte{0}) ++count;
  return static_cast<Index>(count);
}

Index TrailingZeros(std::span<const std::byte> bytes) {
  const auto is_set = [](std::byte byte) { return byte != std::byte{0}; };
  return std::find_if(bytes.rbegin(), bytes.rend(), is_set) - bytes.rbegin();
}

Result<bool> IsTorn(const InputFile& file, const FileLayout& layout, ZeroRun run, Edge edge) {
  const bool at_begin = edge == Edge::kBegin;
  const Index last_set = at_begin ? run.begin - 1 : run.end;
  const std::span<const TensorExtent> found = TensorsIn(layout, last_set, last_set + 1);
  if (found.empty()) return false;
  const TensorExtent& tensor = found.front();

  const Index column = (last_set - tensor.begin) % tensor.row_bytes;
  const Index cut = std::min(at_begin ? tensor.row_bytes - 1 - column : column, run.size());
  const Index from = at_begin ? std::max(tensor.begin, run.begin - kNeighbourBytes) : run.end;
  const Index to = at_begin ? run.begin : std::min(tensor.end, run.end + kNeighbourBytes);
  if (cut < kLeastCut || to - from < tensor.row_bytes) return false;

  std::vector<std::byte> neighbours(to - from);
  KIMI_RETURN_IF_ERROR(file.Read(from, neighbours));
  // Where zeros of half that length never occur, those of the full length are no accident.
  return LongestZeros(neighbours) < std::min(cut / 2, kChanceZeros);
}

std::string Describe(const InputFile& file, const FileLayout& layout, ZeroRun run) {
  const std::span<const TensorExtent> tensors = TensorsIn(layout, run.begin, run.end);
  std::string place = file.name();
  if (!tensors.empty()) place += fmt::format(": tensor `{}`", tensors.front().name);
  if (tensors.size() > 1) place += fmt::format(" and {} more", tensors.size() - 1);
  return fmt::format("{}: {} from byte {} on are all zeros", place,
                     FormatBytes(static_cast<double>(run.size())), run.begin);
}

}  // namespace kimi
