#include "cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <set>
#include <vector>

#include "../ascii.h"
#include "../descriptor.h"
#include "../io.h"
#include "selection.h"

namespace kimi::cli::hub {
namespace {

namespace fs = std::filesystem;

// With the links that lead nowhere, which are for the library to report.
std::vector<RepositoryFile> FilesIn(const fs::path& snapshot) {
  std::vector<RepositoryFile> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot)) {
    std::error_code error;
    if (entry.is_directory(error)) continue;
    const std::uintmax_t size = entry.file_size(error);
    files.push_back({entry.path().lexically_relative(snapshot), error ? 0 : size});
  }
  return files;
}

// The library and the Python package rank snapshots in the same way.
enum class Completeness : std::uint8_t { kPartial, kNoTokenizer, kWhole };

bool HasAllShards(const fs::path& snapshot, std::span<const RepositoryFile> files) {
  std::error_code error;
  const fs::path index = snapshot / "model.safetensors.index.json";
  if (!fs::exists(index, error)) {
    return std::ranges::any_of(files, [](const RepositoryFile& file) {
      return file.path.ends_with(".safetensors") && file.path.find('/') == std::string::npos &&
             file.path.find("-of-") == std::string::npos;
    });
  }
  // An index has tens of megabytes, of which only the few names of files matter here.
  constexpr std::string_view kEnding = ".safetensors\"";
  const std::string text = ReadFile(index);
  std::set<std::string_view> shards;
  for (std::size_t at = 0; (at = text.find(kEnding, at)) != std::string::npos;) {
    const std::size_t begin = text.rfind('"', at) + 1;
    at += kEnding.size();
    shards.insert(std::string_view(text).substr(begin, at - 1 - begin));
  }
  return std::ranges::all_of(shards, [&](auto name) { return fs::exists(snapshot / name, error); });
}

// `model` is as from ChooseModel(). Only the presence of files counts: damage is to be reported.
Completeness Judge(const fs::path& snapshot, std::vector<RepositoryFile> files,
                   const std::string& model) {
  using enum Completeness;
  std::error_code error;
  const auto has = [&](const std::string& path) { return fs::exists(snapshot / path, error); };
  std::erase_if(files, [&](const RepositoryFile& file) { return !has(file.path); });
  if (!model.empty()) return HasAllSplits(files, model) ? kWhole : kPartial;
  if (!has("config.json") || !HasAllShards(snapshot, files)) return kPartial;
  return has("tiktoken.model") && has("tokenizer_config.json") ? kWhole : kNoTokenizer;
}

// A name that no other process is using, to rename from.
fs::path DraftIn(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format(".kimi-{:08x}{:08x}.tmp", random(), random());
}

void MakeFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw std::system_error(error, "cannot create " + folder.string());
}

void Replace(const fs::path& draft, const fs::path& target) {
  std::error_code error;
  fs::rename(draft, target, error);
  if (!error) return;
  unlink(draft.c_str());
  throw std::system_error(error, "cannot write " + target.string());
}

}  // namespace

std::optional<CachedPath> FindInCache(const fs::path& root, const fs::path& path) {
  std::error_code error;
  const auto resolve = [&](const fs::path& folder) {
    return fs::weakly_canonical(fs::absolute(folder, error), error);
  };
  // A file's own link would lead to its blob.
  const fs::path whole = fs::is_directory(path, error)
                             ? resolve(path)
                             : resolve(("." / path).parent_path()) / path.filename();
  const fs::path relative = whole.lexically_relative(resolve(root));
  const std::vector<fs::path> parts(relative.begin(), relative.end());
  constexpr std::string_view kPrefix = "models--";
  if (parts.empty() || !parts[0].native().starts_with(kPrefix)) return std::nullopt;
  std::string repository = parts[0].native().substr(kPrefix.size());
  if (const std::size_t at = repository.find("--"); at != std::string::npos) {
    repository.replace(at, 2, "/");
  }
  if (!ModelName::Parse(repository)) return std::nullopt;
  fs::path inside;
  for (std::size_t i = 3; i < parts.size(); ++i) inside /= parts[i];  // After snapshots/COMMIT.
  return CachedPath{repository, inside};
}

RepositoryCache::RepositoryCache(fs::path root, std::string repository)
    : root_(std::move(root)), repository_(std::move(repository)) {
  folder_ = root_ / ("models--" + std::string(repository_).replace(repository_.find('/'), 1, "--"));
}

fs::path RepositoryCache::Blob(const RepositoryFile& file) const {
  return folder_ / "blobs" / file.hash;
}

fs::path RepositoryCache::PartialBlob(const RepositoryFile& file) const {
  return Blob(file) += ".incomplete";
}

fs::path RepositoryCache::LockFile(const RepositoryFile& file) const {
  return root_ / ".locks" / folder_.filename() / (file.hash + ".lock");
}

fs::path RepositoryCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

std::optional<fs::path> RepositoryCache::FindModel(const std::string& quant) const {
  std::error_code error;
  const fs::path reference = folder_ / "refs/main";
  const std::string current(Trim(fs::exists(reference, error) ? ReadFile(reference) : ""));
  std::vector<std::pair<fs::file_time_type, fs::path>> snapshots;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "snapshots", error)) {
    if (!entry.is_directory(error)) continue;
    const bool is_current = entry.path().filename() == current;
    snapshots.emplace_back(is_current ? fs::file_time_type::max() : entry.last_write_time(error),
                           entry.path());
  }
  std::sort(snapshots.rbegin(), snapshots.rend());
  std::optional<fs::path> best;
  Completeness most = Completeness::kPartial;
  for (const auto& [time, snapshot] : snapshots) {
    const std::vector<RepositoryFile> files = FilesIn(snapshot);
    std::optional<std::string> model;
    try {
      model = ChooseModel(files, {repository_, quant});
    } catch (const std::runtime_error&) {
      if (!best) throw;  // Otherwise the name has a meaning already, in a later snapshot.
    }
    if (!model) continue;
    const Completeness completeness =
        snapshots.size() == 1 ? Completeness::kWhole : Judge(snapshot, files, *model);
    if (best && completeness <= most) continue;
    best = model->empty() ? snapshot : snapshot / *model;
    most = completeness;
    if (most == Completeness::kWhole) break;
  }
  if (best || snapshots.empty() || !quant.empty()) return best;
  return snapshots.front().second;
}

void RepositoryCache::RequireSpace(std::uint64_t bytes) const {
  std::error_code error;
  fs::path folder = fs::absolute(folder_ / "blobs");
  while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  const fs::space_info space = fs::space(folder, error);
  // Some network file systems give no figures, or zeros.
  if (error || space.capacity == 0 || bytes <= space.available) return;
  throw std::runtime_error(fmt::format(
      "not enough space: {} needs {} more, but {} has {} free; make room, or set HF_HUB_CACHE to "
      "a folder on another disk",
      repository_, FormatBytes(bytes), folder.string(), FormatBytes(space.available)));
}

void RepositoryCache::CreateFolders() const {
  MakeFolder(folder_ / "blobs");
  MakeFolder(root_ / ".locks" / folder_.filename());
  // Backup programs pass over a folder with this file. A cache does as well without.
  std::error_code ignored;
  if (const fs::path tag = root_ / "CACHEDIR.TAG"; !fs::exists(tag, ignored)) {
    std::ofstream(tag) << "Signature: 8a477f597d28d172789f06886806bc55\n";
  }
}

void RepositoryCache::Link(const std::string& commit, const RepositoryFile& file) const {
  const fs::path link = Snapshot(commit) / file.path;
  const fs::path target = Blob(file).lexically_relative(link.parent_path());
  std::error_code ignored;
  if (fs::read_symlink(link, ignored) == target) return;
  MakeFolder(link.parent_path());
  const fs::path draft = DraftIn(folder_);  // If a kill leaves it, it is in no snapshot.
  if (symlink(target.c_str(), draft.c_str()) == 0) return Replace(draft, link);
  // Where there are no links, as on exFAT, the snapshot holds the file itself.
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) {
    ThrowSystemError("write " + link.string());
  }
  fs::rename(Blob(file), link);
}

void RepositoryCache::SetCurrent(const std::string& commit) const {
  MakeFolder(folder_ / "refs");
  const fs::path draft = DraftIn(folder_);  // Every file in refs/ would be taken for a reference.
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0 || write(file.get(), commit.data(), commit.size()) != std::ssize(commit) ||
      fsync(file.get()) != 0) {
    const int reason = errno;
    unlink(draft.c_str());
    throw std::system_error(reason, std::generic_category(), "cannot write " + draft.string());
  }
  Replace(draft, folder_ / "refs/main");
}

}  // namespace kimi::cli::hub
