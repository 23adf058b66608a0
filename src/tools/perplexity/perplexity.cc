#include "kimi/tools/perplexity.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/errors.h"
#include "base/host.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "kimi/session.h"
#include "tools/perplexity/base_file.h"
#include "tools/perplexity/prediction.h"

namespace kimi::tools {

struct BaseLogits::Impl {
  BaseReader reader;
};

namespace {

// The logits in hand: 256 MiB, which holds those of a chunk of 512 for any Kimi vocabulary.
constexpr Index kMostLogits = Index{1} << 26;
constexpr Index kMostThreads = 1024;

// Welford's running mean and variance.
class Mean {
 public:
  void Add(double value) {
    const double before = value - mean_;
    mean_ += before / ++count_;
    squares_ += before * (value - mean_);
  }

  Estimate estimate() const {
    return {mean_, count_ > 1 ? std::sqrt(squares_ / (count_ - 1) / count_) : NAN};
  }

  Estimate exponentiated() const {
    return {std::exp(mean_), std::exp(mean_) * estimate().standard_error};
  }

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

// Interpolates between the two nearest.
double Quantile(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const double below = sorted[static_cast<std::size_t>(place)];
  const double above = sorted[static_cast<std::size_t>(std::ceil(place))];
  return below + (place - std::floor(place)) * (above - below);
}

struct Score {
  double loss = 0;
  double base_loss = 0;
  double divergence = 0;
  bool agrees = false;
};

class Tally {
 public:
  explicit Tally(bool compares) : compares_(compares) {}

  void Add(const Score& score) {
    loss_.Add(score.loss);
    if (!compares_) return;
    base_loss_.Add(score.base_loss);
    extra_loss_.Add(score.loss - score.base_loss);
    divergence_.Add(score.divergence);
    agreement_.Add(score.agrees ? 1 : 0);
    divergences_.push_back(score.divergence);
  }

  Estimate perplexity() const { return loss_.exponentiated(); }

  std::optional<BaseComparison> Compare() {
    if (!compares_) return std::nullopt;
    std::ranges::sort(divergences_);
    return BaseComparison{.base_perplexity = base_loss_.exponentiated(),
                          .perplexity_ratio = extra_loss_.exponentiated(),
                          .mean_divergence = divergence_.estimate(),
                          .median_divergence = Quantile(divergences_, 0.5),
                          .p99_divergence = Quantile(divergences_, 0.99),
                          .max_divergence = divergences_.back(),
                          .top_token_agreement = agreement_.estimate()};
  }

 private:
  bool compares_;
  Mean loss_;
  Mean base_loss_;
  Mean extra_loss_;
  Mean divergence_;
  Mean agreement_;
  std::vector<double> divergences_;
};

Status CheckTokens(std::span<const TokenId> tokens, std::size_t vocab_size, std::size_t chunk) {
  if (chunk < kShortestChunk) {
    return InvalidArgument("a chunk of {} tokens has none to score; it needs at least {}", chunk,
                           kShortestChunk);
  }
  if (tokens.size() < chunk) {
    return InvalidArgument("there are {} tokens, but one chunk takes {}", tokens.size(), chunk);
  }
  if (vocab_size == 0 || vocab_size > INT32_MAX) {
    return InvalidArgument("no model has a vocabulary of {} tokens", vocab_size);
  }
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= 0 && std::cmp_less(tokens[i], vocab_size)) continue;
    return InvalidArgument("token id {} at index {} is outside the vocabulary, 0 to {}", tokens[i],
                           i, vocab_size - 1);
  }
  return {};
}

}  // namespace

class PerplexityRun {
 public:
  explicit PerplexityRun(const PerplexityOptions& options)
      : options_(options),
        base_(options.against ? &options.against->impl_->reader : nullptr),
        tally_(base_ != nullptr) {}

  // All that needs no weights.
  Result<PerplexityPlan> Prepare(const std::string& model_name, std::size_t vocab_size,
                                 const Tokenizer* tokenizer, std::span<const TokenId> tokens) {
    KIMI_RETURN_IF_ERROR(CheckTokens(tokens, vocab_size, options_.chunk_tokens));
    if (options_.threads > kMostThreads) {
      return InvalidArgument("threads is {}, but must be at most {}", options_.threads,
                             kMostThreads);
    }
    tokens = tokens.first(tokens.size() - tokens.size() % options_.chunk_tokens);
    text_ = {.model_name = model_name,
             .vocab_size = static_cast<Index>(vocab_size),
             .chunk_tokens = static_cast<Index>(options_.chunk_tokens),
             .tokens = {tokens.begin(), tokens.end()}};
    if (base_ != nullptr) KIMI_RETURN_IF_ERROR(base_->CheckCovers(text_, tokenizer));
    if (saves()) {
      KIMI_RETURN_IF_ERROR(CheckBaseIsKept());
      text_.spelling = DigestSpelling(tokenizer, tokens);
      KIMI_RETURN_IF_ERROR(writer_.Open(options_.save_base, text_));
    }

    const Index block = block_rows() * text_.vocab_size;
    Index memory = BytesOf<float>(block) + BytesOf<TokenId>(std::ssize(tokens));
    if (has_codes()) memory += BytesOf<LogitCode>(block);
    if (base_ != nullptr) memory += BytesOf<double>(2 * text_.rows());
    return PerplexityPlan{static_cast<std::uint64_t>(memory),
                          static_cast<std::uint64_t>(saves() ? text_.file_bytes() : 0)};
  }

  Result<PerplexityReport> Measure(const Model& model) {
    KIMI_RETURN_IF_ERROR(Allocate());
    KIMI_ASSIGN_OR_RETURN(Session session, Session::Create(model));
    KIMI_RETURN_IF_ERROR(ReportProgress(0));
    for (Index chunk = 0; chunk < text_.chunks(); ++chunk) {
      KIMI_RETURN_IF_ERROR(ScoreChunk(session, chunk));
    }
    const PerplexityReport report{static_cast<std::size_t>(text_.chunks()),
                                  static_cast<std::size_t>(text_.rows()), tally_.perplexity(),
                                  tally_.Compare()};
    if (saves()) KIMI_RETURN_IF_ERROR(writer_.Commit());
    return report;
  }

 private:
  bool saves() const { return !options_.save_base.empty(); }
  bool has_codes() const { return saves() || base_ != nullptr; }

  // A chunk's scored rows are cut into the fewest equal blocks that kMostLogits allows.
  Index block_rows() const {
    const Index rows = ScoredInChunk(text_.chunk_tokens);
    return CeilDiv(rows, CeilDiv(rows, std::max<Index>(kMostLogits / text_.vocab_size, 1)));
  }

  Status CheckBaseIsKept() const {
    const Result<InputFile> old = InputFile::Open(options_.save_base);
    if (base_ == nullptr || !old.ok() || old->identity() != base_->file().identity()) return {};
    return InvalidArgument("{}: this is the base that is compared with; choose another name",
                           old->name());
  }

  Status Allocate() {
    const Index rows = block_rows();
    const Index threads =
        options_.threads > 0 ? static_cast<Index>(options_.threads) : UsableCores();
    KIMI_ASSIGN_OR_RETURN(pool_, ThreadPool::Create(std::min(threads, rows)));
    KIMI_ASSIGN_OR_RETURN(logits_, AllocateHost(BytesOf<float>(rows * text_.vocab_size), "logits"));
    scores_.resize(rows);
    rows_.resize(rows, {.codes = std::vector<LogitCode>(has_codes() ? text_.vocab_size : 0)});
    return {};
  }

  Status ReportProgress(Index done) const {
    if (!options_.on_progress || options_.on_progress(done, text_.tokens.size())) return {};
    return Cancelled("the measurement was cancelled");
  }

  Status ScoreChunk(Session& session, Index chunk) {
    const Index length = text_.chunk_tokens;
    const auto tokens = std::span(text_.tokens).subspan(chunk * length, length);
    const Index first = FirstScored(length);
    const Index scored = ScoredInChunk(length);
    KIMI_RETURN_IF_ERROR(session.Clear());
    // Pending tokens share a pass over the weights with those that follow, and give no logits.
    KIMI_RETURN_IF_ERROR(session.Enqueue(tokens.first(first)));
    for (Index done = 0; done < scored;) {
      const Index count = std::min(block_rows(), scored - done);
      KIMI_RETURN_IF_ERROR(
          ScoreBlock(session, tokens.subspan(first + done, count + 1), chunk * scored + done));
      done += count;
      KIMI_RETURN_IF_ERROR(ReportProgress(chunk * length + first + done + 1));
    }
    return {};
  }

  // Appends all of `tokens` but the last, and scores all but the first.
  Status ScoreBlock(Session& session, std::span<const TokenId> tokens, Index first_row) {
    const Index count = std::ssize(tokens) - 1;
    const Index vocab_size = text_.vocab_size;
    const std::span<float> logits(logits_.as<float>(), count * vocab_size);
    for (Index i = 0; base_ != nullptr && i < count; ++i) {
      KIMI_RETURN_IF_ERROR(base_->Read(first_row + i, rows_[i]));
    }
    KIMI_RETURN_IF_ERROR(session.Append(tokens.first(count), logits));
    pool_->Run(count, [&](Index i, Index /*thread*/) {
      scores_[i] = ScoreRow(logits.subspan(i * vocab_size, vocab_size), tokens[i + 1], rows_[i]);
    });
    for (Index i = 0; i < count; ++i) {
      tally_.Add(scores_[i]);
      if (saves()) KIMI_RETURN_IF_ERROR(writer_.Write(rows_[i]));
    }
    return {};
  }

  // `row` comes as the base's, if there is one, and leaves as the model's, if that is saved.
  Score ScoreRow(std::span<const float> logits, TokenId next, BaseRow& row) const {
    const Prediction prediction = Prediction::Of(logits);
    Score score{.loss = prediction.Loss(logits, next)};
    if (base_ != nullptr) {
      score.base_loss = row.loss;
      score.divergence = Divergence(row.codes, logits, prediction);
      score.agrees = row.best == prediction.best;
    }
    if (saves()) {
      row.loss = score.loss;
      row.best = prediction.best;
      EncodeLogits(logits, prediction, row.codes);
    }
    return score;
  }

  const PerplexityOptions& options_;
  const BaseReader* base_;
  Tally tally_;
  BaseHeader text_;
  BaseWriter writer_;
  std::unique_ptr<ThreadPool> pool_;
  Buffer logits_;
  std::vector<BaseRow> rows_;
  std::vector<Score> scores_;
};

bool BaseLogits::Recognize(const std::filesystem::path& path) noexcept {
  const auto found = CatchAll([&]() -> Result<bool> { return BaseReader::Recognize(path); });
  return found.ok() && *found;
}

Result<BaseLogits> BaseLogits::Open(const std::filesystem::path& path) {
  return CatchAll([&]() -> Result<BaseLogits> {
    KIMI_ASSIGN_OR_RETURN(BaseReader reader, BaseReader::Open(path));
    return BaseLogits(std::make_shared<const Impl>(Impl{std::move(reader)}));
  });
}

const std::string& BaseLogits::model_name() const noexcept {
  return impl_->reader.header().model_name;
}

std::size_t BaseLogits::chunk_tokens() const noexcept {
  return impl_->reader.header().chunk_tokens;
}

std::span<const TokenId> BaseLogits::tokens() const noexcept {
  return impl_->reader.header().tokens;
}

Result<PerplexityReport> MeasurePerplexity(const Model& model, std::span<const TokenId> tokens,
                                           const PerplexityOptions& options) {
  return CatchAll([&]() -> Result<PerplexityReport> {
    const ModelInfo& info = model.info();
    if (options.chunk_tokens > info.context) {
      return ContextFull("a chunk of {} tokens does not fit in the model's context of {}",
                         options.chunk_tokens, info.context);
    }
    const Result<Tokenizer> tokenizer = model.tokenizer();
    PerplexityRun run(options);
    KIMI_RETURN_IF_ERROR(
        run.Prepare(info.name, info.vocab_size, tokenizer.ok() ? &*tokenizer : nullptr, tokens)
            .status());
    return run.Measure(model);
  });
}

Result<PerplexityPlan> PlanPerplexity(std::size_t vocab_size, const Tokenizer* tokenizer,
                                      std::span<const TokenId> tokens,
                                      const PerplexityOptions& options) {
  return CatchAll(
      [&] { return PerplexityRun(options).Prepare("", vocab_size, tokenizer, tokens); });
}

}  // namespace kimi::tools
