#include "environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "../ascii.h"
#include "../command.h"
#include "../io.h"

namespace kimi::cli::hub {
namespace {

namespace fs = std::filesystem;

std::string Variable(const std::string& name, const std::string& otherwise = "") {
  const char* value = std::getenv(name.c_str());
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool IsOn(const char* name) {
  const std::string value = LowerCase(Variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string UserFolder() {
  if (std::string home = Variable("HOME"); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : "~";
}

// Replaces a leading ~, and each $NAME or ${NAME} that is set. A service's or a container's
// settings have passed through no shell.
fs::path Expand(std::string path) {
  constexpr std::string_view kWord = "abcdefghijklmnopqrstuvwxyz0123456789_";
  if (path == "~" || path.starts_with("~/")) path.replace(0, 1, UserFolder());
  for (std::size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const bool braced = path[at + 1] == '{';
    const std::size_t from = at + (braced ? 2 : 1);
    const std::size_t to = std::min(LowerCase(path).find_first_not_of(kWord, from), path.size());
    const std::string value = Variable(path.substr(from, to - from));
    if (value.empty() || (braced && path[to] != '}')) {
      ++at;
      continue;
    }
    path.replace(at, to - at + (braced ? 1 : 0), value);
    at += value.size();
  }
  return path;
}

std::string HomeFolder() {
  return Variable("HF_HOME", Variable("XDG_CACHE_HOME", "~/.cache") + "/huggingface");
}

std::string ReadToken() {
  std::string source = "HF_TOKEN";
  std::string token(Trim(Variable("HF_TOKEN", Variable("HUGGING_FACE_HUB_TOKEN"))));
  if (token.empty()) {
    source = Expand(Variable("HF_TOKEN_PATH", HomeFolder() + "/token"));
    std::error_code ignored;
    if (fs::exists(source, ignored)) token = Trim(ReadFile(source));
  }
  if (std::all_of(token.begin(), token.end(), [](char c) { return c > ' ' && c < '\x7F'; })) {
    return token;
  }
  throw std::runtime_error(source + " must hold one token, of printable ASCII with no spaces");
}

}  // namespace

fs::path CacheFolder() {
  return Expand(Variable("HF_HUB_CACHE", Variable("HUGGINGFACE_HUB_CACHE", HomeFolder() + "/hub")));
}

Access ReadAccess() {
  const char* offline =
      Variable("HF_HUB_OFFLINE").empty() ? "TRANSFORMERS_OFFLINE" : "HF_HUB_OFFLINE";
  if (IsOn(offline)) throw std::runtime_error(std::string(offline) + " is set; unset it to pull");
  std::string endpoint = Variable("HF_ENDPOINT", "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw std::runtime_error("HF_ENDPOINT must begin with https:// or http://");
  }
  const std::string timeout = Variable("HF_HUB_DOWNLOAD_TIMEOUT", "10");
  const int seconds = ToNumber<int>(timeout).value_or(0);
  if (seconds <= 0) {
    throw std::runtime_error("HF_HUB_DOWNLOAD_TIMEOUT must be a whole number of seconds, not '" +
                             timeout + "'");
  }
  Access access{.endpoint = endpoint, .timeout_s = seconds, .ca_file = Variable("SSL_CERT_FILE")};
  if (IsOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    access.token_advice = "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which lets no token be sent";
  } else if (!Variable("HF_PROFILE").empty()) {  // Any other token may be another account's.
    access.token_advice = "set HF_TOKEN and unset HF_PROFILE, whose token cannot be read";
  } else {
    access.token = ReadToken();
    access.token_advice = access.token.empty() ? "set HF_TOKEN" : "see that your token may read it";
  }
  return access;
}

}  // namespace kimi::cli::hub
