// kimi bench: prefill and decode speed through the public API, on random ids.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "command.h"
#include "interrupt.h"
#include "io.h"
#include "json.h"
#include "kimi/kimi.h"
#include "model_flags.h"

namespace kimi::cli {
namespace {

// /proc comes first because getrusage() also counts the process that started this one.
std::uint64_t PeakResidentBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmHWM:")) return std::stoull(line.substr(line.find(':') + 1)) * 1024;
  }
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<std::uint64_t>(usage.ru_maxrss) * 1024;
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

// Sessions that take turns at appending random ids.
class Workload {
 public:
  Workload(const Model& model, std::size_t sessions) : vocab_size_(model.info().vocab_size) {
    for (std::size_t i = 0; i < sessions; ++i) sessions_.push_back(Session::Create(model).value());
  }

  // Tokens a second over all sessions, for `appends` of `count` tokens on top of `depth` others.
  double Measure(std::size_t depth, std::size_t appends, std::size_t count) {
    for (Session& session : sessions_) session.Clear().Check();
    if (depth > 0) AppendToEach(depth);
    const Stopwatch stopwatch;
    for (std::size_t i = 0; i < appends; ++i) AppendToEach(count);
    return static_cast<double>(sessions_.size() * appends * count) / stopwatch.seconds();
  }

 private:
  void AppendToEach(std::size_t count) {
    tokens_.resize(count);
    for (Session& session : sessions_) {
      for (TokenId& token : tokens_) token = static_cast<TokenId>(random_() % vocab_size_);
      const CancelOnInterrupt cancel(session);
      session.Append(tokens_).Check();
      greedy_.Sample(session).status().Check();  // The time includes having a token in hand.
    }
  }

  std::size_t vocab_size_;
  std::vector<Session> sessions_;
  Sampler greedy_ = Sampler::Create({.temperature = 0}).value();
  std::vector<TokenId> tokens_;
  std::mt19937 random_;  // The same ids in every run.
};

class BenchCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    return {
        {"Options",
         {
             Required(Value("MODEL", "PATH", path_, "A checkpoint's folder or file")),
             Value("-p,--prefill", "N", prefill_, "Tokens to append at once (default: 512)"),
             Value("-n,--decode", "N", decode_, "Tokens to append one by one (default: 32)"),
             Value("--depth", "N", depth_, "Untimed tokens before each of the two (default: 0)"),
             Positive("--sessions", sessions_, "Sessions that take turns (default: 1)"),
             Positive("--repetitions", repetitions_, "Report the median of N runs (default: 1)"),
             Switch("--json", json_, "Print one JSON object"),
         }},
        ModelFlags(options_),
    };
  }

  void Run() override {
    const std::size_t longest = std::max(prefill_, decode_);
    if (longest == 0) throw UsageError("-p and -n are both 0, so there is nothing to measure");
    const std::size_t length = std::max({depth_, longest, depth_ + longest});  // The sum may wrap.
    Preflight(path_, options_).CheckLength(length);

    const Stopwatch loading;
    const Model model = LoadModel(path_, options_);
    const double load_seconds = loading.seconds();
    RemarkNotes(model.info());
    CheckContext(model.info(), length);

    Workload workload(model, sessions_);
    const std::optional<double> prefill = MedianRate(workload, 1, prefill_);
    const std::optional<double> decode = MedianRate(workload, decode_, 1);

    if (json_) {
      const Json result = Json::Object({{"prefill_tps", prefill},
                                        {"decode_tps", decode},
                                        {"load_s", load_seconds},
                                        {"peak_rss_bytes", PeakResidentBytes()}});
      Remark(DescribeSetup("device: ", model.info()));
      Print(result.text() + "\n");
      return;
    }
    Print(DescribeSetup("device   ", model.info()));
    Print(fmt::format("load     {:.2f} s\n", load_seconds));
    if (prefill) Print(fmt::format("prefill  {:.1f} tokens/s\n", *prefill));
    if (decode) Print(fmt::format("decode   {:.1f} tokens/s\n", *decode));
    Print(fmt::format("memory   {} at peak\n", FormatBytes(PeakResidentBytes())));
  }

 private:
  std::optional<double> MedianRate(Workload& workload, std::size_t appends,
                                   std::size_t count) const {
    if (appends == 0 || count == 0) return std::nullopt;
    workload.Measure(0, 1, std::min<std::size_t>(count, 32));  // A warm-up.
    std::vector<double> rates;
    while (rates.size() < repetitions_) rates.push_back(workload.Measure(depth_, appends, count));
    return Median(std::move(rates));
  }

  std::filesystem::path path_;
  std::size_t prefill_ = 512;
  std::size_t decode_ = 32;
  std::size_t depth_ = 0;
  std::size_t sessions_ = 1;
  std::size_t repetitions_ = 1;
  bool json_ = false;
  ModelOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeBenchCommand() { return std::make_unique<BenchCommand>(); }

}  // namespace kimi::cli
