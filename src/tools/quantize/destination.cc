#include <sys/stat.h>

#include <algorithm>

#include "base/errors.h"
#include "checkpoint/gguf_split.h"
#include "checkpoint/locate.h"
#include "tools/quantize/job.h"
#include "tools/quantize/notes.h"

namespace kimi::tools {
namespace {

namespace fs = std::filesystem;

Status CheckFolder(const Output& output, const struct stat& above) {
  if (!IsPresent(output.path)) return {};
  const Result<std::vector<fs::path>> names = ListFolder(output.path);
  struct stat own {};
  if (stat(output.path.c_str(), &own) == 0 && own.st_dev != above.st_dev) {
    return FailedPrecondition("{} is the root of a disk; name a new folder in it",
                              output.path.string());
  }
  if (names.ok() && names->empty()) return {};
  return FailedPrecondition("{} exists, and is not an empty folder", output.path.string());
}

// A GGUF's general.type; and "model" also for what is left of one.
std::string KindOf(const fs::path& path) {
  const Result<GgufFile> file = GgufFile::Open(path);
  if (!file.ok()) return path.extension() == ".gguf" ? "model" : "";
  const Settings keys = file->keys();
  return std::string(
      keys.Text("general.type", keys.Has("clip.projector_type") ? "mmproj" : "model"));
}

Status CheckFile(const Job& job, const fs::path& path, std::string_view kind) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return {};
  if (!fs::is_regular_file(path, absent)) {
    return InvalidArgument("{}: not a regular file", path.string());
  }
  const auto is_it = [&](const fs::path& input) { return fs::equivalent(input, path, absent); };
  if (std::ranges::any_of(job.inputs, is_it)) {
    return InvalidArgument("{} is one of the inputs; give the output another name", path.string());
  }
  if (fs::is_empty(path, absent) || KindOf(path) == kind) return {};
  return InvalidArgument("{} exists, and is no GGUF {}; delete it, or give the output another name",
                         path.string(), kind);
}

// Tells of what the output could be mistaken for.
void NoteNeighbours(Job& job) {
  const Output& output = job.output;
  const Result<std::vector<fs::path>> names = ListFolder(output.above());
  if (!names.ok()) return;
  std::vector<std::string> earlier;
  for (const fs::path& name : *names) {
    const std::optional<SplitName> split = SplitName::Parse(name);
    const bool alike = split ? split->stem == output.path.stem() : name == output.path.filename();
    if (alike && std::ranges::count(output.files, name.string(), &OutputFile::name) == 0) {
      earlier.push_back(name);
    }
  }
  if (!earlier.empty()) {
    job.report.notes.push_back(fmt::format("An earlier output of this name stays as it is: {}.",
                                           NameSome(earlier[0], earlier.size())));
  }
  if (std::error_code absent; fs::equivalent(job.path, output.above(), absent)) {
    job.report.notes.push_back(fmt::format(
        "{} will hold two models; to open either, name one of its files.", job.path.string()));
  }
}

}  // namespace

Status CheckDestination(Job& job) {
  const Output& output = job.output;
  struct stat above {};
  if (stat(output.above().c_str(), &above) != 0)
    return SystemError(output.above(), "open the folder");
  if (output.is_folder) return CheckFolder(output, above);
  for (const OutputFile& file : output.files) {
    const bool is_tower = job.writes_tower && &file == &output.files.back();
    if (is_tower && file.name == output.path.filename()) {
      return InvalidArgument("{} is the name of the model's mmproj; give the output another",
                             file.name);
    }
    KIMI_RETURN_IF_ERROR(CheckFile(job, output.PathOf(file), is_tower ? "mmproj" : "model"));
  }
  NoteNeighbours(job);
  return {};
}

}  // namespace kimi::tools
