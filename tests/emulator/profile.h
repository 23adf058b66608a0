#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace kimi::emulator {

// What the runtime says about one model of card.
struct Profile {
  std::string_view arch;
  std::string_view name;
  int capability;  // 10 * major + minor.
  int multiprocessors;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int shared_per_multiprocessor;
  int shared_per_block_opt_in;
  int shared_reserved_per_block;
  int l2_bytes;
  int clock_khz;
  int memory_clock_khz;
  int memory_bus_bits;
};

inline constexpr std::array<Profile, 5> kProfiles = {{
    {"sm_80", "NVIDIA A100-SXM4-80GB", 80, 108, 2048, 32, 164 << 10, 163 << 10, 1024, 40 << 20,
     1410000, 1593000, 5120},
    {"sm_89", "NVIDIA GeForce RTX 4090", 89, 128, 1536, 24, 100 << 10, 99 << 10, 1024, 72 << 20,
     2520000, 10501000, 384},
    {"sm_90", "NVIDIA H100 80GB HBM3", 90, 132, 2048, 32, 228 << 10, 227 << 10, 1024, 50 << 20,
     1980000, 2619000, 5120},
    {"sm_120", "NVIDIA GeForce RTX 5090", 120, 170, 1536, 24, 100 << 10, 99 << 10, 1024, 96 << 20,
     2407000, 14001000, 512},
    {"sm_75", "Tesla T4", 75, 40, 1024, 16, 64 << 10, 64 << 10, 0, 4 << 20, 1590000, 5001000, 256},
}};

// Limits that all of these cards share.
inline constexpr int kWarpThreads = 32;
inline constexpr int kMaxBlockThreads = 1024;
inline constexpr std::array<int, 3> kMaxBlock = {1024, 1024, 64};
inline constexpr std::array<int, 3> kMaxGrid = {0x7FFFFFFF, 65535, 65535};
inline constexpr int kRegistersPerMultiprocessor = 65536;
inline constexpr int kSharedWithoutOptIn = 48 << 10;
inline constexpr std::size_t kMaxPitch = 0x7FFFFFFF;

}  // namespace kimi::emulator
