#include "model_argument.h"

#include <fmt/core.h>

#include "hub/cache.h"
#include "hub/environment.h"

namespace kimi::cli {

std::filesystem::path ResolveModel(const std::string& text) {
  std::error_code error;
  const std::optional<hub::ModelName> name = hub::ModelName::Parse(text);
  const auto type = std::filesystem::symlink_status(text, error).type();
  if (!name || type != std::filesystem::file_type::not_found) return text;

  const std::filesystem::path root = hub::CacheFolder();
  const hub::RepositoryCache cache(root, name->repository);
  if (const auto path = cache.FindModel(name->quant)) return *path;
  throw std::runtime_error(fmt::format(
      "{0}: no such file or folder, nor a model in {1}; if it is a repository, run `kimi pull {0}`",
      text, root.string()));
}

Flag ModelArgument(std::filesystem::path& path, const std::string& more) {
  return {"MODEL", "PATH", "A checkpoint's folder or file, or a pulled REPO[:QUANT]" + more,
          [&path](const std::string& text) { path = ResolveModel(text); }};
}

Flag TokenizerArgument(std::filesystem::path& path) {
  Flag flag = ModelArgument(path, "; a tokenizer alone will do");
  flag.names = "DIR";
  return flag;
}

}  // namespace kimi::cli
