// kimi perplexity: how well a model predicts a text, and how far it strays from a base model.

#include "kimi/tools/perplexity.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "command.h"
#include "corpus_flags.h"
#include "interrupt.h"
#include "io.h"
#include "json.h"
#include "kimi/plan.h"
#include "kimi/tools/inspect.h"
#include "model_argument.h"
#include "model_flags.h"
#include "progress_meter.h"

namespace kimi::cli {
namespace {

using tools::BaseLogits;
using tools::Estimate;
using tools::PerplexityOptions;
using tools::PerplexityReport;

constexpr std::size_t kLongestStep = 8192;

Json ToJson(const Estimate& estimate) {
  return Json::Object({{"value", estimate.value}, {"standard_error", estimate.standard_error}});
}

Json ToJson(const tools::BaseComparison& base, const std::string& name) {
  return Json::Object({{"name", name},
                       {"perplexity", ToJson(base.base_perplexity)},
                       {"perplexity_ratio", ToJson(base.perplexity_ratio)},
                       {"kl_divergence", Json::Object({{"mean", ToJson(base.mean_divergence)},
                                                       {"median", base.median_divergence},
                                                       {"p99", base.p99_divergence},
                                                       {"max", base.max_divergence}})},
                       {"top_token_agreement", ToJson(base.top_token_agreement)}});
}

Json ToJson(const PerplexityReport& report, const PerplexityOptions& job) {
  return Json::Object(
      {{"chunks", report.chunks},
       {"chunk_tokens", job.chunk_tokens},
       {"scored_tokens", report.scored_tokens},
       {"perplexity", ToJson(report.perplexity)},
       {"base",
        job.against ? ToJson(report.comparison.value(), job.against->model_name()) : Json()}});
}

std::string Describe(const PerplexityReport& report, const PerplexityOptions& job) {
  const auto line = [](const char* label, const Estimate& estimate, int digits) {
    return fmt::format("{:<22}{:.{}f} +/- {:.{}f}\n", label, estimate.value, digits,
                       estimate.standard_error, digits);
  };
  std::string text =
      fmt::format("{:<22}{}, in {} chunk{} of {}\n", "Tokens scored", report.scored_tokens,
                  report.chunks, report.chunks == 1 ? "" : "s", job.chunk_tokens) +
      line("Perplexity", report.perplexity, 4);
  if (!report.comparison || !job.against) return text;

  const tools::BaseComparison& base = *report.comparison;
  text += fmt::format("{:<22}{}\n", "Base's name", Printable(job.against->model_name()));
  text += line("Base's perplexity", base.base_perplexity, 4);
  text += line("Ratio", base.perplexity_ratio, 5);
  text += line("KL divergence, mean", base.mean_divergence, 6);
  text += fmt::format("{:<22}{:.6f}\n", "  median", base.median_divergence);
  text += fmt::format("{:<22}{:.6f}\n", "  99th percentile", base.p99_divergence);
  text += fmt::format("{:<22}{:.6f}\n", "  maximum", base.max_divergence);
  return text + fmt::format("{:<22}{:.2f}% +/- {:.2f}%\n", "Same top token",
                            100 * base.top_token_agreement.value,
                            100 * base.top_token_agreement.standard_error);
}

std::filesystem::path TemporaryName() {
  std::random_device random;
  return std::filesystem::temp_directory_path() /
         fmt::format("kimi-base-{:08x}{:08x}", random(), random());
}

// One model's part. Making it refuses all that can be without the weights.
class Evaluation {
 public:
  Evaluation(std::filesystem::path path, ModelOptions options, std::span<const TokenId> tokens,
             const PerplexityOptions& job)
      : path_(std::move(path)),
        options_(std::move(options)),
        tokens_(tokens),
        tokenizer_(Tokenizer::Open(options_.tokenizer.empty() ? path_ : options_.tokenizer)) {
    const Preflight preflight(path_, options_);
    preflight.CheckLength(job.chunk_tokens);
    vocab_size_ = preflight.vocab_size();
    const Tokenizer* tokenizer = tokenizer_.ok() ? &*tokenizer_ : nullptr;
    plan_ = tools::PlanPerplexity(vocab_size_, tokenizer, tokens_, job).value();
    // Other ranks are loading already, with the options as they were given.
    if (options_.world.size > 1) return;
    if (options_.context == 0) options_.context = job.chunk_tokens;
    if (options_.step_tokens == 0 && job.sessions > 1) {
      options_.step_tokens = std::min(job.sessions * job.chunk_tokens, kLongestStep);
    }
  }

  const tools::PerplexityPlan& plan() const { return plan_; }

  // Takes the logits in hand out of a memory limit, and throws unless the model then fits.
  void MakeRoom(std::uint64_t bytes) {
    if (options_.world.size > 1) return;  // Only all ranks together can plan.
    const bool limited = options_.memory_limit > 0;
    if (limited) options_.memory_limit -= std::min(bytes, options_.memory_limit - 1);
    const ModelPlan plan = PlanModel(path_, options_).value();
    if (plan.fits) return;
    if (limited) Remark("note: the logits take " + FormatBytes(bytes) + " of the memory limit\n");
    throw std::runtime_error(path_.string() + ": " + plan.advice);
  }

  void CheckSameVocabulary(const Evaluation& other) const {
    const auto differs = [&](TokenId id) {
      const auto ours = tokenizer_->TokenBytes(id);
      const auto theirs = other.tokenizer_->TokenBytes(id);
      return ours.ok() && theirs.ok() && *ours != *theirs;
    };
    if (vocab_size_ == other.vocab_size_ &&
        !(tokenizer_.ok() && other.tokenizer_.ok() && std::ranges::any_of(tokens_, differs))) {
      return;
    }
    throw std::runtime_error(
        fmt::format("{} and {} have different vocabularies, of {} and {} tokens", path_.string(),
                    other.path_.string(), vocab_size_, other.vocab_size_));
  }

  // The model is closed again by the end.
  PerplexityReport Run(const char* label, PerplexityOptions job) const {
    const Model model = LoadModel(path_, options_);
    const ModelInfo& info = model.info();
    RemarkNotes(info);
    CheckContext(info, job.chunk_tokens);
    const bool hybrid = info.device == Device::kCuda && info.experts != ExpertPlace::kGpu;
    if (options_.sessions == 0 && (hybrid || info.experts == ExpertPlace::kDisk)) {
      Remark(
          "note: each chunk takes a pass over the experts; with --sessions 16 they share them\n");
    }
    ProgressMeter meter(label, ProgressMeter::Unit::kTokens);
    job.on_progress = [&meter](const tools::PerplexityProgress& progress) {
      meter.Update(progress.done_tokens, progress.total_tokens);
      return !Interrupted();
    };
    return tools::MeasurePerplexity(model, tokens_, job).value();
  }

 private:
  std::filesystem::path path_;
  ModelOptions options_;
  std::span<const TokenId> tokens_;
  Result<Tokenizer> tokenizer_;
  std::size_t vocab_size_ = 0;
  tools::PerplexityPlan plan_;
};

class PerplexityCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    FlagGroup model = ModelFlags(options_);
    std::ranges::find(model.flags, "--sessions", &Flag::names)->help =
        "Chunks to evaluate at once (default: 1); more is faster if the experts are on disk or "
        "beside a GPU, but rounds differently from run to run";
    return {
        {"Options",
         {
             Required(ModelArgument(path_)),
             Value("--against", "MODEL|FILE", against_,
                   "A base to compare with: a model, which is run first, or a file from "
                   "--save-base, which brings its own text"),
             Value("--save-base", "FILE", save_base_,
                   "Save the logits of the model of --against, or else of MODEL"),
             Switch("--json", json_, "Print one JSON object"),
         }},
        corpus_.Flags(),
        model,
    };
  }

  std::optional<ModelToRun> PrepareModel() override {
    if (against_ == "" || save_base_ == "") throw UsageError("a file's name is empty");
    corpus_.Check(/*required=*/!against_);
    if (corpus_.chunk_tokens() < 3) throw UsageError("--chunk-tokens must be at least 3");
    options_.reuse_prefixes = false;  // No chunk's result then depends on another.
    return ModelToRun{path_, options_};
  }

  void Run() override {
    PerplexityOptions job{.sessions = std::max<std::size_t>(options_.sessions, 1),
                          .threads = options_.threads};
    if (against_ && BaseLogits::Recognize(*against_)) {
      if (save_base_) throw UsageError("--save-base does not go with a base that is saved already");
      job.against = BaseLogits::Open(*against_).value();
      corpus_.SetDefaultChunkTokens(job.against->chunk_tokens());
    }
    job.chunk_tokens = corpus_.chunk_tokens();
    const bool runs_base = against_ && !job.against;
    const std::filesystem::path base_path = runs_base ? FindBaseModel() : "";
    if (!runs_base) job.save_base = save_base_.value_or("");

    const std::vector<TokenId> tokens = job.against && corpus_.path().empty()
                                            ? TokensOf(*job.against)
                                            : corpus_.Read(path_, options_);
    Evaluation evaluation(path_, options_, tokens, job);
    if (runs_base) {
      job.against = RunBase(base_path, tokens, job, evaluation);
    } else {
      evaluation.MakeRoom(evaluation.plan().memory_bytes);
    }
    const PerplexityReport report = evaluation.Run("Scoring", job);
    Print(json_ ? ToJson(report, job).text() + "\n" : Describe(report, job));
  }

 private:
  std::filesystem::path FindBaseModel() const {
    std::filesystem::path path = ResolveModel(against_.value_or(""));
    if (const auto report = tools::Inspect(path); !report.ok()) {
      throw std::runtime_error("--against is neither a file from --save-base nor a model: " +
                               report.status().message());
    }
    if (options_.world.size > 1) {
      throw UsageError(
          "the processes of a launcher hold one model; run the base with --save-base FILE, and "
          "then the model with --against FILE");
    }
    return path;
  }

  std::vector<TokenId> TokensOf(const BaseLogits& base) const {
    const std::size_t saved = base.tokens().size() / base.chunk_tokens();
    if (corpus_.chunks() > saved) {
      throw std::runtime_error(fmt::format("{}: the base has only {} chunks, not {}",
                                           against_.value_or(""), saved, corpus_.chunks()));
    }
    const auto tokens = base.tokens().first((corpus_.chunks() > 0 ? corpus_.chunks() : saved) *
                                            base.chunk_tokens());
    return {tokens.begin(), tokens.end()};
  }

  // That may take hours, so it is first made sure that `next` can follow.
  BaseLogits RunBase(const std::filesystem::path& path, std::span<const TokenId> tokens,
                     PerplexityOptions job, Evaluation& next) const {
    job.save_base = save_base_ ? std::filesystem::path(*save_base_) : TemporaryName();
    if (!save_base_) {
      Remark("note: the base's logits go through " + job.save_base.parent_path().string() +
             "; --save-base keeps them, and TMPDIR moves them\n");
    }
    Evaluation base(path, options_, tokens, job);
    base.CheckSameVocabulary(next);
    base.MakeRoom(base.plan().memory_bytes);
    next.MakeRoom(base.plan().memory_bytes + tokens.size() * sizeof(double));
    base.Run("Base", job);

    Result<BaseLogits> logits = BaseLogits::Open(job.save_base);
    if (!save_base_) std::filesystem::remove(job.save_base);
    return std::move(logits).value();
  }

  std::filesystem::path path_;
  std::optional<std::string> against_;
  std::optional<std::string> save_base_;
  bool json_ = false;
  CorpusFlags corpus_;
  ModelOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakePerplexityCommand() { return std::make_unique<PerplexityCommand>(); }

}  // namespace kimi::cli
