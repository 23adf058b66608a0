#include "checkpoint/written.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/errors.h"
#include "checkpoint/zero_runs.h"

namespace kimi {
namespace {

constexpr Index kPage = 4096;
constexpr Index kSamples = 16;
constexpr std::size_t kMostHoles = 4;
constexpr int kMostSeeks = 256;

// Shorter runs are left to Verify(). In a real model this is hundreds of rows, which are not dead
// together by chance.
Index LeastRun(const InputFile& file) {
  return std::clamp<Index>(file.size() / 64, 4 * kPage, Index{4} << 20);
}

// The pages to look at. Most file systems report space that is reserved but unwritten as a hole.
std::vector<Index> ChoosePages(const InputFile& file) {
  std::vector<Index> pages;
  Index data = 0;
  for (int i = 0; i < kMostSeeks && pages.size() < kMostHoles && data >= 0; ++i) {
    const Index hole = lseek(file.descriptor(), data, SEEK_HOLE);
    if (hole < 0 || hole >= file.size()) break;
    data = lseek(file.descriptor(), hole, SEEK_DATA);
    const Index end = data < 0 ? file.size() : data;
    if (end - hole >= LeastRun(file)) pages.push_back(CeilDiv(hole, kPage));
  }
  // A download over several connections fills equal parts, each from its start.
  const Index part = file.size() / kSamples;
  for (Index i = 1; i <= kSamples; ++i) pages.push_back((i * part - part / 8) / kPage);
  pages.push_back((file.size() - 1) / kPage);
  return pages;
}

Result<bool> IsZero(const InputFile& file, Index begin, Index end) {
  std::array<std::byte, 4 * kPage> buffer;
  for (Index at = begin; at < end; at += std::ssize(buffer)) {
    const std::span bytes = std::span(buffer).first(std::min(std::ssize(buffer), end - at));
    KIMI_RETURN_IF_ERROR(file.Read(at, bytes));
    if (LeadingZeros(bytes) < std::ssize(bytes)) return false;
  }
  return true;
}

Result<bool> IsZeroPage(const InputFile& file, Index page) {
  if (page < 0 || page * kPage >= file.size()) return false;
  return IsZero(file, page * kPage, std::min((page + 1) * kPage, file.size()));
}

// Where the zeros of page `zero` give way to data, in `direction`, 1 or -1. It doubles its steps
// and then halves them, so it may pass over some data to a farther edge.
Result<Index> FindEdge(const InputFile& file, Index zero, Index direction) {
  bool growing = true;
  for (Index step = 1; step > 0; step = growing ? step * 2 : step / 2) {
    KIMI_ASSIGN_OR_RETURN(const bool is_zero, IsZeroPage(file, zero + direction * step));
    if (is_zero) zero += direction * step;
    growing = growing && is_zero;
  }
  const Index start = (zero + direction) * kPage;
  if (start < 0 || start >= file.size()) return std::clamp<Index>(start, 0, file.size());
  std::vector<std::byte> bytes(std::min(kPage, file.size() - start));
  KIMI_RETURN_IF_ERROR(file.Read(start, bytes));
  return direction > 0 ? start + LeadingZeros(bytes) : start + kPage - TrailingZeros(bytes);
}

// Only the run's edges are certain, so whatever counts against it is read.
Result<bool> IsUnwritten(const InputFile& file, const FileLayout& layout, ZeroRun run) {
  const Index least = LeastRun(file);
  KIMI_ASSIGN_OR_RETURN(bool found, IsTorn(file, layout, run, Edge::kBegin));
  if (found) {
    KIMI_ASSIGN_OR_RETURN(found, IsZero(file, run.begin, run.begin + least));
    if (found) return true;
  }
  KIMI_ASSIGN_OR_RETURN(found, IsTorn(file, layout, run, Edge::kEnd));
  if (!found && run.end == file.size()) {
    const std::span<const TensorExtent> tensors = TensorsIn(layout, run.begin, run.end);
    const auto norm = std::ranges::find_if(tensors, [&](const TensorExtent& tensor) {
      return tensor.kind == TensorKind::kNorm && tensor.begin >= run.begin;
    });
    if (norm == tensors.end()) return false;
    KIMI_ASSIGN_OR_RETURN(found, IsZero(file, norm->begin, norm->end));
  }
  if (!found) return false;
  return IsZero(file, run.end - least, run.end);
}

Status CheckFile(const std::filesystem::path& path, Container container) {
  KIMI_ASSIGN_OR_RETURN(const InputFile file, InputFile::Open(path));
  if (file.size() < LeastRun(file)) return {};
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
  FileLayout layout;  // Few files have any zeros, and need it.
  ZeroRun run;
  for (const Index page : ChoosePages(file)) {
    if (page * kPage >= run.begin && page * kPage < run.end) continue;
    KIMI_ASSIGN_OR_RETURN(const bool is_zero, IsZeroPage(file, page));
    if (!is_zero) continue;
    KIMI_ASSIGN_OR_RETURN(run.begin, FindEdge(file, page, -1));
    KIMI_ASSIGN_OR_RETURN(run.end, FindEdge(file, page, 1));
    if (run.size() < LeastRun(file)) continue;
    if (layout.empty()) {
      KIMI_ASSIGN_OR_RETURN(layout, ReadLayout(path, container));
    }
    KIMI_ASSIGN_OR_RETURN(const bool unwritten, IsUnwritten(file, layout, run));
    if (!unwritten) continue;
    return DataLoss("{}; finish or repeat the download. `kimi verify` lists all that is unwritten",
                    Describe(file, layout, run));
  }
  return {};
}

}  // namespace

Status CheckWritten(const Checkpoint& checkpoint) {
  const Container container =
      checkpoint.container == "gguf" ? Container::kGguf : Container::kSafetensors;
  for (const MappedFile& file : checkpoint.files) {
    KIMI_RETURN_IF_ERROR(CheckFile(file.path(), container));
  }
  return {};
}

}  // namespace kimi
