// kimi-bench-drafts MODEL [DRAFT]: what verifying costs by its rows; or with a draft, what that
// costs or saves over 512 greedy tokens. All that is compared takes turns in one process.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <random>

#include "engine/planning/draft_options.h"
#include "engine/sequence.h"

namespace kimi {
namespace {

constexpr std::size_t kContext = 2048;

double Time(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return Seconds(std::chrono::steady_clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

std::shared_ptr<Scheduler> Open(const char* path, const ModelOptions& options) {
  Checkpoint checkpoint = OpenCheckpoint(path).value();
  AddDraft(options, checkpoint).Check();
  return std::make_shared<Scheduler>(Engine::Create(std::move(checkpoint), options).value());
}

std::vector<TokenId> RandomTokens(const Sequence& sequence, std::size_t count) {
  std::mt19937 random(1);
  std::vector<TokenId> tokens(count);
  for (TokenId& token : tokens)
    token = static_cast<TokenId>(random() % sequence.plan().spec().vocab_size);
  return tokens;
}

// Random tokens repeat, so the lookup's drafts cost nothing, differ, and are all accepted. A step
// is timed with the replay of the one before it, which has as many rows.
void TimeRows(const char* path) {
  Sequence sequence(Open(path, {.context = kContext, .draft = kLookupDraft, .draft_tokens = 7}));
  const std::vector<TokenId> period = RandomTokens(sequence, 64);
  sequence.Append(period, nullptr).Check();
  sequence.Append(std::span(period).first(8), nullptr).Check();
  const auto next = [&] { return period[sequence.size() % period.size()]; };
  const auto step = [&](Index rows) {
    sequence.Defer(next(), {.most = rows - 1});
    const double seconds = Time([&] { sequence.EvaluatePending().Check(); });
    for (Index i = 1; i < rows; ++i) sequence.Defer(next());
    return seconds;
  };
  std::map<Index, std::vector<double>> times;
  for (int round = 0; round < 21; ++round) {
    for (const Index rows : {1, 2, 4, 8}) {
      step(rows);
      times[rows].push_back(step(rows));
    }
  }
  for (const auto& [rows, seconds] : times) {
    std::printf("%td rows: %7.1f ms, %.2f steps\n", rows, 1e3 * Median(seconds),
                Median(seconds) / Median(times[1]));
  }
}

// The model is new, so all of the policy's first tries are counted.
void TimeDraft(const char* path, const char* draft) {
  std::array sequences = {Sequence(Open(path, {.context = kContext})),
                          Sequence(Open(path, {.context = kContext, .draft = draft}))};
  for (Sequence& each : sequences) each.Append(RandomTokens(each, 16), nullptr).Check();
  std::array<double, 2> seconds{};
  for (int turn = 0; turn < 2 * 128; ++turn) {
    Sequence& sequence = sequences[turn % 2];
    seconds[turn % 2] += Time([&] {
      for (int i = 0; i < 4; ++i) {
        sequence.Defer(sequence.BestToken().value(), {.most = sequence.plan().spec().most_drafts});
        sequence.EvaluatePending().Check();
      }
    });
  }
  const SessionCounters counters = sequences[1].counters();
  std::printf(
      "512 tokens: %.2f s without the draft and %.2f s with it, %.3f times as long\n"
      "%ju passes verified %ju drafts and accepted %ju\n",
      seconds[0], seconds[1], seconds[1] / seconds[0], counters.draft_passes,
      counters.tokens_drafted, counters.tokens_accepted);
}

}  // namespace
}  // namespace kimi

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 3) {
    std::fputs("usage: kimi-bench-drafts MODEL [DRAFT]\n", stderr);
    return 2;
  }
  argc == 2 ? kimi::TimeRows(argv[1]) : kimi::TimeDraft(argv[1], argv[2]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kimi-bench-drafts: %s\n", error.what());
  return 1;
}
