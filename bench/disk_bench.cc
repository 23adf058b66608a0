// kimi-bench-disk FILE.gguf [ROUNDS]: cold loads, and steps with experts on disk, each against
// the rate at which the drive can be read at all. They take turns, since drives are noisy.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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

constexpr std::size_t kHugePage = 2 << 20;

double Seconds(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void Evict(const fs::path& path) {
  const int file = open(path.c_str(), O_RDONLY);
  if (file < 0) throw std::runtime_error("cannot open " + path.string());
  fdatasync(file);
  posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
  close(file);
}

// The whole file, in order, by direct reads. Buffers of huge pages allow the largest requests.
struct Reading {
  int threads;
  std::size_t piece;
};
double DriveRate(const fs::path& path, Reading way) {
  const std::size_t piece = way.piece;
  const int file = open(path.c_str(), O_RDONLY | O_DIRECT);
  if (file < 0) throw std::runtime_error("cannot read " + path.string() + " directly");
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> bytes = 0;
  const auto read = [&] {
    const std::unique_ptr<void, void (*)(void*)> buffer(std::aligned_alloc(kHugePage, piece),
                                                        std::free);
    madvise(buffer.get(), piece, MADV_HUGEPAGE);
    for (ssize_t count = 0;
         (count = pread(file, buffer.get(), piece, next.fetch_add(piece))) > 0;) {
      bytes += count;
    }
  };
  const double seconds = Seconds([&] {
    std::vector<std::jthread> readers(way.threads);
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

// With a cache for a twentieth of the experts.
kimi::Model OpenFromDisk(const fs::path& path) {
  kimi::ModelOptions options = {.device = kimi::Device::kCpu,
                                .experts = kimi::ExpertPlace::kDisk,
                                .memory_limit = 1,
                                .context = 64,
                                .step_tokens = 64,
                                .reuse_prefixes = false};
  const kimi::ModelPlan least = kimi::PlanModel(path, options).value();
  options.memory_limit = least.ram_bytes + least.disk_bytes / 20;
  return kimi::Model::Open(path, options).value();
}

// The bytes read over the whole time of some steps, computing included.
double StreamingRate(const kimi::Model& model, int steps, std::size_t tokens_in_step) {
  static std::mt19937 random;
  kimi::Session session = kimi::Session::Create(model).value();
  std::vector<kimi::TokenId> tokens(tokens_in_step);
  std::vector<float> logits(tokens.size() * model.info().vocab_size);
  const std::uint64_t before = model.counters().expert_bytes_read;
  const double seconds = Seconds([&] {
    for (int i = 0; i < steps; ++i) {
      for (kimi::TokenId& token : tokens)
        token = static_cast<kimi::TokenId>(random() % model.info().vocab_size);
      session.Append(tokens, logits).Check();
    }
  });
  return static_cast<double>(model.counters().expert_bytes_read - before) / seconds;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Reading FastestReading(const fs::path& path) {
  Evict(path);
  std::pair<double, Reading> best = {};
  for (const Reading way : {Reading{2, 16 << 20}, Reading{8, 2 << 20}, Reading{32, 4 << 20}}) {
    const double rate = DriveRate(path, way) + DriveRate(path, way);
    if (rate > best.first) best = {rate, way};
  }
  return best.second;
}

void Run(const fs::path& path, int rounds) {
  const Reading fastest = FastestReading(path);
  const kimi::Model from_disk = OpenFromDisk(path);
  StreamingRate(from_disk, 1, 16);  // Fills its cache.

  // A virtual machine may have to fetch from its host the memory that the first load fills. The
  // second, just as cold, gets the memory that the first has freed.
  std::puts("    GB/s     drive  1st load  2nd load  1 a step  16 a step");
  std::array<std::vector<double>, 4> shares;
  for (int round = 1; round <= rounds; ++round) {
    Evict(path);
    const double drive = DriveRate(path, fastest);
    const double decoding = StreamingRate(from_disk, 48, 1);
    const double batches = StreamingRate(from_disk, 4, 16);
    const std::array rates = {ColdLoadRate(path), ColdLoadRate(path), decoding, batches};
    std::printf("round %2d%10.2f", round, drive / 1e9);
    for (std::size_t i = 0; i < rates.size(); ++i) {
      std::printf("%10.2f", rates[i] / 1e9);
      shares[i].push_back(rates[i] / drive);
    }
    std::puts("");
    std::fflush(stdout);
  }
  std::printf("median share of it");
  for (const std::vector<double>& column : shares) std::printf("%9.0f%%", 100 * Median(column));
  std::puts("");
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
