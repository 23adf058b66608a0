// kimi-bench-disk FILE.gguf [ROUNDS]: a cold load, and decoding with experts on disk, each against
// the rate at which the drive can be read at all. The three take turns, since drives are noisy.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "kimi/kimi.h"

namespace {

namespace fs = std::filesystem;

double Seconds(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Evict(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY);
  fdatasync(file);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  close(file);
}

// The whole file, in order, by direct reads into buffers that stay in the processor's cache.
double DriveRate(const fs::path& path, int threads, std::size_t piece) {
  const int file = open(path.c_str(), O_RDONLY | O_DIRECT);
  if (file < 0) throw std::runtime_error("cannot read " + path.string() + " directly");
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> bytes = 0;
  const auto read = [&] {
    const std::unique_ptr<void, void (*)(void*)> buffer(std::aligned_alloc(4096, piece), std::free);
    for (ssize_t count = 0;
         (count = pread(file, buffer.get(), piece, next.fetch_add(piece))) > 0;) {
      bytes += count;
    }
  };
  const double seconds = Seconds([&] {
    std::vector<std::jthread> readers(threads);
    for (std::jthread& reader : readers) reader = std::jthread(read);
  });
  close(file);
  return static_cast<double>(bytes) / seconds;
}

double ColdLoadRate(const fs::path& path) {
  Evict(path);
  std::optional<kimi::Model> model;
  const double seconds = Seconds([&] {
    model =
        kimi::Model::Open(path, {.device = kimi::Device::kCpu, .experts = kimi::ExpertPlace::kCpu})
            .value();
  });
  return static_cast<double>(model->info().weight_bytes) / seconds;
}

// Over the whole time of decoding, with a cache for a twentieth of the experts.
double StreamingRate(const fs::path& path, double& tokens_per_second) {
  constexpr int kTokens = 64;
  Evict(path);
  kimi::ModelOptions options = {.device = kimi::Device::kCpu,
                                .experts = kimi::ExpertPlace::kDisk,
                                .memory_limit = 1,
                                .context = kTokens};
  const kimi::ModelPlan least = kimi::PlanModel(path, options).value();
  options.memory_limit = least.ram_bytes + least.disk_bytes / 20;
  options.step_tokens = least.step_tokens;
  const kimi::Model model = kimi::Model::Open(path, options).value();
  kimi::Session session = kimi::Session::Create(model).value();
  std::mt19937 random;
  const double seconds = Seconds([&] {
    for (int i = 0; i < kTokens; ++i) {
      session.Append({static_cast<kimi::TokenId>(random() % model.info().vocab_size)}).Check();
    }
  });
  tokens_per_second = kTokens / seconds;
  return static_cast<double>(model.counters().expert_bytes_read) / seconds;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void Run(const fs::path& path, int rounds) {
  std::vector<double> loads;
  std::vector<double> streams;
  for (int round = 0; round < rounds; ++round) {
    Evict(path);
    const double drive = std::max({DriveRate(path, 1, 16 << 20), DriveRate(path, 8, 2 << 20),
                                   DriveRate(path, 32, 512 << 10)});
    const double load = ColdLoadRate(path);
    double speed = 0;
    const double stream = StreamingRate(path, speed);
    std::printf("drive %.2f GB/s, cold load %.2f, streamed experts %.2f (%.1f tokens/s)\n",
                drive / 1e9, load / 1e9, stream / 1e9, speed);
    std::fflush(stdout);
    loads.push_back(load / drive);
    streams.push_back(stream / drive);
  }
  std::printf("of the drive's rate, in the median: cold load %.0f%%, streamed experts %.0f%%\n",
              100 * Median(loads), 100 * Median(streams));
}

}  // namespace

int main(int argc, char** argv) try {
  const int rounds = argc == 3 ? std::stoi(argv[2]) : 5;
  if (argc < 2 || argc > 3 || rounds < 1) {
    std::fputs("usage: kimi-bench-disk FILE.gguf [ROUNDS]\n", stderr);
    return 2;
  }
  Run(argv[1], rounds);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kimi-bench-disk: %s\n", error.what());
  return 1;
}
