// What the server's flags set, and the limits that no flag changes. docs/server.md states both.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace kimi::cli::server {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct ServerOptions {
  std::string host = "127.0.0.1";
  std::uint16_t port = 8000;
  std::vector<std::string> model_names;  // The first is reported. Empty: any name will do.
  std::vector<std::string> api_keys;
  std::vector<std::string> allowed_origins;
  std::size_t max_queue = 256;
  std::size_t max_body_bytes = 16 << 20;
  Seconds keep_alive{5};
  Seconds client_timeout{75};  // Longer than proxies keep an idle connection, so they close first.
  Seconds drain_timeout{25};   // Within the 30 s that Kubernetes allows by default.
  bool moonshot_parameters = false;
  bool log_requests = false;
};

inline constexpr std::size_t kMaxHeadBytes = 64 << 10;
inline constexpr std::size_t kMaxNesting = 128;
inline constexpr std::size_t kMaxN = 128;
inline constexpr std::size_t kMaxChoices = 1024;  // `n` times the number of prompts.
inline constexpr std::size_t kMaxStopStrings = 64;
inline constexpr std::size_t kMaxStopBytes = 1024;
inline constexpr std::size_t kMaxTopLogprobs = 20;
inline constexpr std::size_t kMaxStalledConnections = 512;

}  // namespace kimi::cli::server
