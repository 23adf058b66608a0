#include "selection.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

#include "../ascii.h"
#include "../command.h"
#include "../io.h"

namespace kimi::cli::hub {
namespace {

using Files = std::span<const RepositoryFile>;

struct Gguf {
  std::string stem;  // Its path, without the numbers of a split or the extension.
  unsigned splits = 0;
  std::set<std::string> paths;
  std::uint64_t size = 0;
};

// With its last slash; empty at the root.
std::string FolderOf(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool NameHas(const std::string& path, std::string_view word) {
  return LowerCase(path).find(word, FolderOf(path).size()) != std::string::npos;
}

bool IsProjector(const std::string& path) {
  return path.ends_with(".gguf") && NameHas(path, "mmproj");
}

bool IsImportanceMatrix(const std::string& path) {
  const std::string name = LowerCase(path.substr(FolderOf(path).size()));
  return name.starts_with("imatrix") || name.ends_with(".imatrix.gguf");
}

std::vector<Gguf> GgufModels(Files files) {
  constexpr std::size_t kNumbers = std::string_view("-00001-of-00002").size();
  std::map<std::pair<std::string, unsigned>, Gguf> by_name;
  for (const auto& [path, size, hash] : files) {
    if (!path.ends_with(".gguf") || IsProjector(path) || IsImportanceMatrix(path)) continue;
    std::string stem = path.substr(0, path.rfind('.'));
    unsigned splits = 0;
    if (fnmatch("*-[0-9][0-9][0-9][0-9][0-9]-of-[0-9][0-9][0-9][0-9][0-9]", stem.c_str(), 0) == 0) {
      splits = *ToNumber<unsigned>(stem.substr(stem.rfind('-') + 1));
      stem.resize(stem.size() - kNumbers);
    }
    Gguf& model = by_name.try_emplace({stem, splits}, Gguf{stem, splits}).first->second;
    model.paths.insert(path);
    model.size += size;
  }
  std::vector<Gguf> models;
  models.reserve(by_name.size());
  for (auto& [name, model] : by_name) models.push_back(std::move(model));
  return models;
}

// 0 unless `quant` is whole words of the stem, so that Q2_K is not Q2_K_XL, nor F16 BF16. Among
// those, it is best as all of the stem, then as its end or its folder, then with no UD- before it.
int Fit(const Gguf& model, const std::string& quant) {
  const std::string stem = "/" + LowerCase(model.stem) + "/";
  const std::string word = LowerCase(quant);
  if (stem == "/" + word + "/") return 5;
  const auto among = [](char c, std::string_view marks) {
    return marks.find(c) != std::string::npos;
  };
  int best = 0;
  for (std::size_t at = 0; (at = stem.find(word, at + 1)) != std::string::npos;) {
    const char next = stem[at + word.size()];
    if (!among(stem[at - 1], "/-._") || !among(next, "/-.")) continue;
    best =
        std::max(best, 1 + (next == '/' ? 2 : 0) + (stem.substr(0, at).ends_with("ud-") ? 0 : 1));
  }
  return best;
}

std::string ListModels(std::span<const Gguf> models) {
  std::string lines;
  for (const Gguf& model : models) {
    lines += fmt::format("\n  {:>10}  {}", FormatBytes(model.size), model.stem);
  }
  return lines;
}

std::optional<Gguf> ChooseGguf(Files files, const ModelName& name) {
  std::vector<Gguf> models = GgufModels(files);
  if (!name.quant.empty()) {
    int best = 1;
    for (const Gguf& model : models) best = std::max(best, Fit(model, name.quant));
    std::erase_if(models, [&](const Gguf& model) { return Fit(model, name.quant) < best; });
  }
  if (models.empty()) return std::nullopt;
  if (models.size() == 1) return models.front();
  throw std::runtime_error(fmt::format(
      "{0} has {1} models{2}; name one as {0}:QUANT, where QUANT is a part of its name:{3}",
      name.repository, models.size(), name.quant.empty() ? "" : " that are " + name.quant,
      ListModels(models)));
}

bool HasSafetensors(Files files) {
  return std::any_of(files.begin(), files.end(), [](const RepositoryFile& file) {
    return FolderOf(file.path).empty() && file.path.ends_with(".safetensors");
  });
}

bool IsOtherWeights(const std::string& path) {
  for (const char* ending : {".gguf", ".bin", ".pt", ".pth", ".onnx", ".h5", ".msgpack"}) {
    if (path.ends_with(ending)) return true;
  }
  return false;
}

void AddModel(Files files, const ModelName& name, std::set<std::string>& chosen) {
  const std::optional<std::string> model = ChooseModel(files, name);
  if (!model) {
    const std::string others = ListModels(GgufModels(files));
    throw std::runtime_error(
        fmt::format("{} has no {}; {}", name.repository,
                    name.quant.empty() ? "safetensors or GGUF model" : "GGUF that is " + name.quant,
                    !others.empty()         ? "it has:" + others
                    : HasSafetensors(files) ? "leave the QUANT out for its safetensors"
                                            : "name its files with --file"));
  }
  if (!model->empty()) {
    chosen.insert(*model);
    return;
  }
  for (const RepositoryFile& file : files) {
    if (FolderOf(file.path).empty() && !IsOtherWeights(file.path)) chosen.insert(file.path);
  }
}

std::optional<std::string> MissingSplit(const Gguf& model) {
  for (unsigned number = 1; number <= model.splits; ++number) {
    std::string path = fmt::format("{}-{:05}-of-{:05}.gguf", model.stem, number, model.splits);
    if (!model.paths.contains(path)) return path;
  }
  return std::nullopt;
}

// One from the model's own folder, or else from the root. F16 comes first, and then BF16.
void AddProjector(Files files, const Gguf& model, std::set<std::string>& chosen) {
  std::set<std::pair<int, std::string>> by_rank;
  for (const auto& [path, size, hash] : files) {
    const bool beside = FolderOf(path) == FolderOf(model.stem);
    if (!IsProjector(path) || (!beside && !FolderOf(path).empty())) continue;
    if (chosen.contains(path)) return;
    const int type = NameHas(path, "bf16") ? 1 : NameHas(path, "f16") ? 0 : 2;
    by_rank.emplace((beside ? 0 : 3) + type, path);
  }
  if (!by_rank.empty()) chosen.insert(by_rank.begin()->second);
}

}  // namespace

std::optional<std::string> ChooseModel(Files files, const ModelName& name) {
  if (name.quant.empty() && HasSafetensors(files)) return "";
  const std::optional<Gguf> model = ChooseGguf(files, name);
  return model ? std::optional(*model->paths.begin()) : std::nullopt;
}

bool HasAllSplits(Files files, const std::string& path) {
  return std::ranges::any_of(GgufModels(files), [&](const Gguf& model) {
    return model.paths.contains(path) && !MissingSplit(model);
  });
}

Selection SelectFiles(Files files, const ModelName& name, std::span<const std::string> patterns) {
  std::set<std::string> chosen;
  if (patterns.empty() || !name.quant.empty()) AddModel(files, name, chosen);
  for (const std::string& pattern : patterns) {
    bool matched = false;
    for (const RepositoryFile& file : files) {
      if (fnmatch(pattern.c_str(), file.path.c_str(), 0) != 0) continue;
      chosen.insert(file.path);
      matched = true;
    }
    if (matched) continue;
    throw std::runtime_error(fmt::format(
        "no file of {} matches '{}'; a pattern is for the whole path, and * crosses folders",
        name.repository, pattern));
  }

  std::vector<Gguf> models = GgufModels(files);
  std::erase_if(models, [&](const Gguf& model) {
    return std::none_of(model.paths.begin(), model.paths.end(),
                        [&](const std::string& path) { return chosen.contains(path); });
  });
  for (const Gguf& model : models) {
    if (const std::optional<std::string> split = MissingSplit(model)) {
      throw std::runtime_error(
          fmt::format("{} lacks {}; its upload may not have finished", name.repository, *split));
    }
    chosen.insert(model.paths.begin(), model.paths.end());
    AddProjector(files, model, chosen);
  }
  Selection selection{.model = models.size() == 1 ? *models.front().paths.begin() : ""};
  for (const RepositoryFile& file : files) {
    if (chosen.erase(file.path) > 0) selection.files.push_back(file);
  }
  return selection;
}

}  // namespace kimi::cli::hub
