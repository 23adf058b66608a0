#include "tools/known_hashes.h"

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/strings.h"

namespace kimi::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kSha1Digits = 40;
constexpr std::size_t kSha256Digits = 64;

std::optional<KnownHash> Parse(std::string_view text, const std::string& source) {
  std::string digest = LowerCase(text);
  if (digest.find_first_not_of("0123456789abcdef") != std::string::npos) return std::nullopt;
  if (digest.size() == kSha1Digits) return KnownHash{HashFunction::kSha1, digest, source};
  if (digest.size() == kSha256Digits) return KnownHash{HashFunction::kSha256, digest, source};
  return std::nullopt;
}

// None if the file cannot be read, or is too large to be a list of hashes.
std::vector<std::string> ReadLines(const fs::path& path) {
  constexpr Index kMostBytes = Index{16} << 20;
  const Result<InputFile> file = InputFile::Open(path);
  if (!file.ok() || file->size() > kMostBytes) return {};
  std::string text(file->size(), '\0');
  if (!file->Read(0, std::as_writable_bytes(std::span(text))).ok()) return {};
  std::erase(text, '\r');
  const std::vector<std::string_view> lines = Split(text, '\n');
  return {lines.begin(), lines.end()};
}

// One link at a time: the blob may itself lead to a shared store, whose names are other hashes.
std::optional<KnownHash> FromBlobName(fs::path file) {
  constexpr int kMostLinks = 40;
  std::error_code not_a_link;
  for (int i = 0; i < kMostLinks && !not_a_link; ++i) {
    if (file.parent_path().filename() == "blobs") {
      return Parse(file.filename().string(), "its name in the cache");
    }
    file = file.parent_path() / fs::read_symlink(file, not_a_link);
  }
  return std::nullopt;
}

// The lines are a commit, the hash and a time.
std::optional<KnownHash> FromMetadata(const fs::path& folder, const fs::path& name) {
  const fs::path record = folder / ".cache/huggingface/download" / (name.string() + ".metadata");
  const std::vector<std::string> lines = ReadLines(record);
  return lines.size() < 2 ? std::nullopt : Parse(lines[1], record.string());
}

// A line is `HASH  NAME` or `HASH *NAME`, or with --tag `SHA256 (NAME) = HASH`.
std::vector<ListedFile> ReadSums(const fs::path& folder) {
  constexpr std::string_view kOpening = "SHA256 (";
  constexpr std::string_view kClosing = ") = ";
  const fs::path record = folder / "SHA256SUMS";
  std::vector<ListedFile> files;
  for (const std::string& line : ReadLines(record)) {
    if (line.size() <= kSha256Digits + 2) continue;
    std::string name = line.substr(kSha256Digits + 2);
    std::string digest = line.substr(0, kSha256Digits);
    if (const std::size_t end = line.rfind(kClosing);
        line.starts_with(kOpening) && end != line.npos) {
      name = line.substr(kOpening.size(), end - kOpening.size());
      digest = line.substr(end + kClosing.size());
    } else if (line[kSha256Digits] != ' ') {
      continue;
    }
    std::optional<KnownHash> hash = Parse(digest, record.string());
    if (!hash || hash->function != HashFunction::kSha256) continue;
    files.push_back({fs::path(name).lexically_normal(), std::move(*hash)});
  }
  return files;
}

std::optional<KnownHash> FromSums(const fs::path& folder, const fs::path& name) {
  for (ListedFile& file : ReadSums(folder)) {
    if (file.name == name) return std::move(file.hash);
  }
  return std::nullopt;
}

}  // namespace

std::optional<KnownHash> FindKnownHash(const fs::path& file) {
  if (std::optional<KnownHash> hash = FromBlobName(file)) return hash;
  std::error_code error;
  fs::path folder = fs::canonical(file.has_parent_path() ? file.parent_path() : ".", error);
  for (fs::path name = file.filename(); folder.has_filename(); folder = folder.parent_path()) {
    if (std::optional<KnownHash> hash = FromMetadata(folder, name)) return hash;
    if (std::optional<KnownHash> hash = FromSums(folder, name)) return hash;
    name = folder.filename() / name;
  }
  return std::nullopt;
}

std::vector<ListedFile> FindListedFiles(const fs::path& folder) {
  std::vector<ListedFile> files;
  std::error_code error;
  const fs::path own = fs::canonical(folder, error);
  for (fs::path above = own; above.has_filename(); above = above.parent_path()) {
    for (ListedFile& file : ReadSums(above)) {
      if (!file.name.has_filename() || (above / file.name).parent_path() != own) continue;
      files.push_back({file.name.filename(), std::move(file.hash)});
    }
  }
  return files;
}

}  // namespace kimi::tools
