// Reading, printing and timing for the commands. Failures are thrown.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kimi/common.h"

namespace kimi::cli {

// Throws "cannot `action`", with the reason that errno gives.
[[noreturn]] void ThrowSystemError(const std::string& action);

// Writes results to standard output at once.
void Print(std::string_view text);

// Writes remarks to standard error. A failure to do so is ignored.
void Remark(std::string_view text);

bool InputComesFromTerminal();
bool OutputGoesToTerminal();
bool RemarksGoToTerminal();

std::string ReadAll(std::FILE* file, const std::string& name);
std::string ReadFile(const std::filesystem::path& path);

// Ids separated by white space. `source` names the text in errors.
std::vector<TokenId> ParseIds(std::string_view text, const std::string& source);

// The same from a file, which must hold at least one.
std::vector<TokenId> ReadIds(const std::filesystem::path& path);

std::string JoinIds(std::span<const TokenId> ids);

// A server's or a program's text, made fit for a terminal.
std::string Printable(std::string_view text);

std::string FormatBytes(std::uint64_t bytes);  // Such as "1.5 GiB".

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace kimi::cli
