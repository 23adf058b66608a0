#include "kimi/tools/quantize.h"

#include <algorithm>

#include "base/errors.h"
#include "base/strings.h"
#include "checkpoint/locate.h"
#include "checkpoint/written.h"
#include "tools/quantize/job.h"
#include "tools/quantize/recipe.h"
#include "tools/quantize/writer.h"

namespace kimi::tools {
namespace {

namespace fs = std::filesystem;

Status CheckOptions(const fs::path& out, const QuantizeOptions& options) {
  if (!out.has_filename() || out.filename() == "." || out.filename() == "..") {
    return InvalidArgument("the output needs a name, and `{}` is none", out.string());
  }
  if (options.text_only && !options.mmproj.empty()) {
    return InvalidArgument("mmproj does not go with text_only");
  }
  if (options.recipe.empty() && options.tensor_types.empty() && options.tensor_type_file.empty() &&
      options.target_size == 0) {
    return InvalidArgument("give a recipe, tensor types or a target size");
  }
  return {};
}

Status CheckDestination(const Job& job) {
  const Output& output = job.output;
  std::error_code absent;
  if (output.is_folder) {
    const Result<std::vector<fs::path>> names = ListFolder(output.path);
    if (!IsPresent(output.path) || (names.ok() && names->empty())) return {};
    return FailedPrecondition("{} exists, and is not an empty folder", output.path.string());
  }
  for (const OutputFile& file : output.files) {
    const fs::path path = output.PathOf(file);
    if (!fs::exists(path, absent)) continue;
    if (!fs::is_regular_file(path, absent)) {
      return InvalidArgument("{}: not a regular file", path.string());
    }
    const auto is_it = [&](const fs::path& input) { return fs::equivalent(input, path, absent); };
    if (std::ranges::any_of(job.inputs, is_it)) {
      return InvalidArgument("{} is one of the inputs; give the output another name",
                             path.string());
    }
  }
  return {};
}

Status AddInputs(Job& job) {
  const Checkpoint& checkpoint = job.checkpoint;
  job.inputs = {job.path, job.options.imatrix, job.options.tensor_type_file};
  for (const MappedFile& file : checkpoint.files) job.inputs.push_back(file.path());
  if (checkpoint.tower.ok()) job.inputs.push_back(checkpoint.tower->source);
  if (checkpoint.container == "safetensors") {  // With its settings and its tokenizer.
    const fs::path folder = checkpoint.files[0].path().parent_path();
    KIMI_ASSIGN_OR_RETURN(const std::vector<fs::path> names, ListFolder(folder));
    for (const fs::path& name : names) {
      if (!IsGguf(folder / name)) job.inputs.push_back(folder / name);
    }
  }
  return job.files.Add(checkpoint.files);
}

void ReportFiles(Job& job) {
  for (const OutputFile& file : job.output.files) {
    job.report.files.push_back({job.output.PathOf(file), static_cast<std::uint64_t>(file.bytes())});
  }
}

}  // namespace

Result<QuantizeReport> Quantize(const fs::path& path, const fs::path& out,
                                const QuantizeOptions& options) {
  return CatchAll([&]() -> Result<QuantizeReport> {
    const bool cubic = LowerCase(options.recipe) == kCubicRecipe;
    Job job{.path = path,
            .options = options,
            .output = {cubic && !out.has_filename() ? out.parent_path() : out, cubic}};
    KIMI_RETURN_IF_ERROR(CheckOptions(job.output.path, options));
    KIMI_ASSIGN_OR_RETURN(Converters converters,
                          Converters::Create(job.files, options.threads, options.instruction_set));
    KIMI_ASSIGN_OR_RETURN(job.checkpoint, OpenCheckpoint(path, options.mmproj));
    if (!options.dry_run) KIMI_RETURN_IF_ERROR(CheckWritten(job.checkpoint));
    KIMI_ASSIGN_OR_RETURN(job.weighting, Weighting::Open(options.imatrix));
    KIMI_RETURN_IF_ERROR(AddInputs(job));
    job.report.notes = job.checkpoint.notes;

    KIMI_RETURN_IF_ERROR(cubic ? LayOutCubic(job) : LayOutGguf(job, converters));
    KIMI_RETURN_IF_ERROR(CheckDestination(job));
    ReportFiles(job);
    if (!options.dry_run) {
      KIMI_RETURN_IF_ERROR(
          WriteOutput(job.output, job.files, converters, options, job.report.notes));
    } else if (const Status room = CheckSpace(job.output); !room.ok()) {
      job.report.notes.push_back(fmt::format("A real run would fail: {}.", room.message()));
    }
    return std::move(job.report);
  });
}

}  // namespace kimi::tools
