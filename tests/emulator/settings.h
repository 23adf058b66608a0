#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "emulator/profile.h"

namespace kimi::emulator {

// The options of kimi-emulate. They reach the stand-ins through the environment.
struct Settings {
  const Profile* profile = &kProfiles[0];
  int gpus = 1;
  std::uint64_t memory = 80'000'000'000;  // Bytes on each GPU.
  bool driver = true;
  bool peer_access = true;
  std::uint64_t fail_allocation = 0;  // Counted from 1; 0 is never.
  std::uint64_t fault_at_launch = 0;  // Likewise.
  std::uint64_t seed = 0;
  std::string report;
  bool help = false;
};

// Reads the options at the front of `words` into `settings` and returns the words after them.
// Throws std::invalid_argument with a message for the user.
std::span<const std::string> ParseOptions(std::span<const std::string> words, Settings& settings);

// Makes `settings` those of every program that this process goes on to start.
void ExportSettings(const Settings& settings);

// What a parent process exported, or else the defaults.
Settings ImportSettings();

}  // namespace kimi::emulator
