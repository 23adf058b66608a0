#include "emulator/settings.h"

#include <charconv>
#include <cstdlib>
#include <iomanip>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

namespace kimi::emulator {
namespace {

constexpr const char* kVariable = "KIMI_EMULATE_OPTIONS";
constexpr std::uint64_t kMaxGpus = 64;
constexpr std::uint64_t kMaxMemory = std::uint64_t{1} << 40;
constexpr std::uint64_t kNoLimit = std::numeric_limits<std::uint64_t>::max();

[[noreturn]] void Refuse(const std::string& option, const std::string& value,
                         const std::string& expected) {
  throw std::invalid_argument(option + " takes " + expected + ", not '" + value + "'");
}

std::uint64_t ParseNumber(const std::string& option, const std::string& value, std::uint64_t least,
                          std::uint64_t most = kNoLimit) {
  std::uint64_t number = 0;
  const char* const last = value.data() + value.size();
  const auto [end, error] = std::from_chars(value.data(), last, number);
  if (error != std::errc() || end != last || number < least || number > most) {
    Refuse(option, value,
           "a whole number from " + std::to_string(least) +
               (most == kNoLimit ? "" : " to " + std::to_string(most)));
  }
  return number;
}

std::uint64_t ParseSize(const std::string& option, const std::string& value) {
  constexpr std::pair<std::string_view, std::uint64_t> kUnits[] = {
      {"", 1},        {"KB", 1'000},  {"MB", 1'000'000}, {"GB", 1'000'000'000}, {"K", 1 << 10},
      {"M", 1 << 20}, {"G", 1 << 30}, {"KiB", 1 << 10},  {"MiB", 1 << 20},      {"GiB", 1 << 30}};
  std::uint64_t number = 0;
  const char* const last = value.data() + value.size();
  const auto [end, error] = std::from_chars(value.data(), last, number);
  for (const auto& [unit, bytes] : kUnits) {
    if (error == std::errc() && unit == std::string_view(end, last) && number > 0 &&
        number <= kMaxMemory / bytes) {
      return number * bytes;
    }
  }
  Refuse(option, value, "a size such as 24GB or 512MiB, up to 1024GiB");
}

const Profile* ParseArch(const std::string& option, const std::string& value) {
  std::string known;
  for (const Profile& profile : kProfiles) {
    if (profile.arch == value) return &profile;
    known.append(known.empty() ? "one of " : ", ").append(profile.arch);
  }
  Refuse(option, value, known);
}

}  // namespace

std::span<const std::string> ParseOptions(std::span<const std::string> words, Settings& settings) {
  const auto take = [&] { return std::exchange(words, words.subspan(1)).front(); };
  while (!words.empty() && words.front().starts_with('-')) {
    const std::string word = take();
    if (word == "--") break;
    const std::string option = word.substr(0, word.find('='));
    const auto value = [&] {
      if (option != word) return word.substr(option.size() + 1);
      if (words.empty()) throw std::invalid_argument(option + " needs a value");
      return take();
    };
    if (option == "--arch") {
      settings.profile = ParseArch(option, value());
    } else if (option == "--gpus") {
      settings.gpus = static_cast<int>(ParseNumber(option, value(), 0, kMaxGpus));
    } else if (option == "--memory") {
      settings.memory = ParseSize(option, value());
    } else if (word == "--no-driver") {
      settings.driver = false;
    } else if (word == "--no-peer-access") {
      settings.peer_access = false;
    } else if (word == "--help") {
      settings.help = true;
    } else if (option == "--fail-allocation") {
      settings.fail_allocation = ParseNumber(option, value(), 1);
    } else if (option == "--fault-at-launch") {
      settings.fault_at_launch = ParseNumber(option, value(), 1);
    } else if (option == "--seed") {
      settings.seed = ParseNumber(option, value(), 0);
    } else if (option == "--report") {
      settings.report = value();
    } else {
      throw std::invalid_argument("unknown option '" + word + "'");
    }
  }
  return words;
}

void ExportSettings(const Settings& settings) {
  std::ostringstream text;
  text << "--arch " << settings.profile->arch << " --gpus " << settings.gpus << " --memory "
       << settings.memory << " --seed " << settings.seed << " --report "
       << std::quoted(settings.report);
  if (!settings.driver) text << " --no-driver";
  if (!settings.peer_access) text << " --no-peer-access";
  if (settings.fail_allocation > 0) text << " --fail-allocation " << settings.fail_allocation;
  if (settings.fault_at_launch > 0) text << " --fault-at-launch " << settings.fault_at_launch;
  setenv(kVariable, text.str().c_str(), /*overwrite=*/1);
}

Settings ImportSettings() {
  const char* const exported = std::getenv(kVariable);
  std::istringstream text(exported != nullptr ? exported : "");
  std::vector<std::string> words;
  for (std::string word; text >> std::quoted(word);) words.push_back(word);
  Settings settings;
  ParseOptions(words, settings);
  return settings;
}

}  // namespace kimi::emulator
