#include "io.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>

#include "command.h"
#include "launcher.h"

namespace kimi::cli {

void ThrowSystemError(const std::string& action) {
  throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

void Print(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    ThrowSystemError("write to standard output");
  }
}

void Remark(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool InputComesFromTerminal() { return isatty(STDIN_FILENO) != 0; }

// mpirun gives each process a terminal, wherever its own output goes.
bool OutputGoesToTerminal() { return isatty(STDOUT_FILENO) != 0 && !LaunchedAmongOthers(); }
bool RemarksGoToTerminal() { return isatty(STDERR_FILENO) != 0; }

std::string ReadAll(std::FILE* file, const std::string& name) {
  std::string bytes;
  std::array<char, 1 << 16> block{};
  while (std::feof(file) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file));
    if (std::ferror(file) != 0) ThrowSystemError("read " + name);
  }
  return bytes;
}

std::string ReadFile(const std::filesystem::path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rb"),
                                                             std::fclose);
  if (!file) ThrowSystemError("open " + path.string());
  return ReadAll(file.get(), path);
}

std::vector<TokenId> ParseIds(std::string_view text, const std::string& source) {
  constexpr std::string_view kSpace = " \t\r\n";
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != std::string_view::npos) {
    throw std::runtime_error(source + ": this is not plain text; save the ids as UTF-8");
  }
  std::vector<TokenId> ids;
  for (std::size_t start = text.find_first_not_of(kSpace); start != std::string_view::npos;) {
    const std::size_t end = text.find_first_of(kSpace, start);
    const std::string_view word = text.substr(start, end - start);
    const std::optional<TokenId> id = ToNumber<TokenId>(word);
    if (!id) {
      throw std::runtime_error(
          fmt::format("{}: '{}' is not a token id; give whole numbers separated by spaces", source,
                      word.substr(0, 40)));
    }
    ids.push_back(*id);
    start = text.find_first_not_of(kSpace, end);
  }
  return ids;
}

std::vector<TokenId> ReadIds(const std::filesystem::path& path) {
  std::vector<TokenId> ids = ParseIds(ReadFile(path), path);
  if (ids.empty()) throw std::runtime_error(path.string() + " holds no token ids");
  return ids;
}

std::string JoinIds(std::span<const TokenId> ids) {
  std::string text;
  for (const TokenId id : ids) text.append(text.empty() ? "" : " ").append(std::to_string(id));
  return text;
}

std::string Printable(std::string_view text) {
  std::string fit(text.substr(0, 300));
  for (char& c : fit) c = c >= ' ' && c < '\x7F' ? c : '?';
  return fit;
}

std::string FormatBytes(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double size = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.1f} {}", size, kUnits[unit]);
}

}  // namespace kimi::cli
