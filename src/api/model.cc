#include "kimi/model.h"

#include <algorithm>
#include <chrono>

#include "api/internal.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/written.h"
#include "engine/planning/planner.h"

namespace kimi {
namespace {

Result<Tokenizer> OpenTokenizer(const std::filesystem::path& path, const ModelSpec& spec) {
  KIMI_ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::Open(path));
  if (static_cast<Index>(tokenizer.vocab_size()) > spec.vocab_size) {
    return InvalidArgument(
        "{}: the tokenizer has {} tokens but the model only {}; use the model's own tokenizer",
        path.string(), tokenizer.vocab_size(), spec.vocab_size);
  }
  return tokenizer;
}

// Checkpoints often declare [EOS] although a turn ends with another token, so the tokenizer's stop
// tokens, which are found by name, count as well.
std::vector<TokenId> StopTokens(const ModelSpec& spec, const Result<Tokenizer>& tokenizer) {
  std::vector<TokenId> tokens = spec.eos_tokens;
  if (tokenizer.ok()) {
    const std::vector<TokenId> named = Internal::ImplOf(*tokenizer)->bpe.StopTokens();
    tokens.insert(tokens.end(), named.begin(), named.end());
  }
  std::ranges::sort(tokens);
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

// Whoever is told to finish a download should know if that would be in vain.
Status CheckDownload(const Checkpoint& checkpoint, const ModelOptions& options) {
  Status written = CheckWritten(checkpoint);
  if (written.code() != ErrorCode::kDataLoss) return written;
  const Result<Plan> plan = ChoosePlan(MeasureModel(checkpoint), options, Machine::Detect());
  if (!plan.ok() || plan->fits) return written;
  return DataLoss("{}. Even when it is whole, {}", written.message(), plan->shortage);
}

ModelInfo Describe(const Engine& engine, const Result<Tokenizer>& tokenizer) {
  const Plan& plan = engine.plan();
  ModelInfo info{
      .name = engine.checkpoint().name,
      .vocab_size = static_cast<std::size_t>(plan.spec().vocab_size),
      .weight_bytes = static_cast<std::uint64_t>(plan.weight_bytes()),
      .stop_tokens = StopTokens(plan.spec(), tokenizer),
      .device = plan.device,
      .gpu = static_cast<std::size_t>(plan.gpu),
      .gpu_name = plan.gpu_name,
      .device_note = plan.device_note,
      .experts = plan.experts,
      .gpu_experts = static_cast<std::size_t>(plan.experts_on_gpu()),
      .ram_bytes = static_cast<std::uint64_t>(plan.ledger.ram),
      .vram_bytes = static_cast<std::uint64_t>(plan.ledger.vram),
      .disk_bytes = static_cast<std::uint64_t>(plan.ledger.disk),
      .precision = plan.precision,
      .kv_cache = plan.cache_type,
      .instruction_set = plan.instruction_set,
      .threads = static_cast<std::size_t>(plan.threads),
      .numa_nodes = std::max<std::size_t>(plan.nodes.size(), 1),
      .context = static_cast<std::size_t>(plan.context),
      .cache_tokens = static_cast<std::size_t>(plan.cache_pages * kPageTokens),
      .page_tokens = kPageTokens,
      .page_bytes = static_cast<std::uint64_t>(engine.cache().page_bytes()),
      .step_tokens = static_cast<std::size_t>(plan.step_tokens),
      .running_sessions = static_cast<std::size_t>(plan.running_sessions),
      .checkpoints = static_cast<std::size_t>(plan.checkpoints),
      .checkpoint_bytes =
          static_cast<std::uint64_t>(plan.checkpoints * SnapshotPool::SnapshotBytes(plan.spec())),
      .checkpoint_tokens = static_cast<std::size_t>(plan.checkpoint_tokens),
      .dense_bits = static_cast<std::size_t>(plan.dense_bits()),
      .state_bytes = static_cast<std::uint64_t>(Decoder::StateBytes(plan.spec())),
      .notes = engine.checkpoint().notes,
  };
  info.notes.insert(info.notes.end(), plan.notes.begin(), plan.notes.end());
  if (tokenizer.ok() && tokenizer->vocab_size() < info.vocab_size) {
    info.notes.push_back(fmt::format(
        "The tokenizer has {} tokens but the model {}. The others have no text; check that this is "
        "the model's own tokenizer.",
        tokenizer->vocab_size(), info.vocab_size));
  }
  return info;
}

void LogOpening(const ModelInfo& info, std::chrono::duration<double> taken, Log& log) {
  if (!info.device_note.empty()) log.Write(LogLevel::kInfo, "{}", info.device_note);
  for (const std::string& note : info.notes) log.Write(LogLevel::kWarning, "{}", note);
  log.Write(LogLevel::kInfo,
            "Opened {} in {:.1f} s, with a context of {} tokens and a cache of {}.", info.name,
            taken.count(), info.context, info.cache_tokens);
}

}  // namespace

Result<Model> Model::Open(const std::filesystem::path& path, const ModelOptions& options) {
  return CatchAll([&]() -> Result<Model> {
    const auto start = std::chrono::steady_clock::now();
    KIMI_ASSIGN_OR_RETURN(Checkpoint checkpoint, OpenCheckpoint(path));
    KIMI_RETURN_IF_ERROR(CheckDownload(checkpoint, options));

    // A checkpoint's own tokenizer may be missing or unusable; that matters only once text is used.
    const bool supplied = !options.tokenizer.empty();
    Result<Tokenizer> tokenizer =
        OpenTokenizer(supplied ? options.tokenizer : path, checkpoint.spec);
    if (!tokenizer.ok() && (supplied || tokenizer.status().code() == ErrorCode::kOutOfMemory)) {
      return tokenizer.status();
    }

    KIMI_ASSIGN_OR_RETURN(auto engine, Engine::Create(std::move(checkpoint), options));
    ModelInfo info = Describe(*engine, tokenizer);
    LogOpening(info, std::chrono::steady_clock::now() - start, engine->log());
    return Model(std::make_shared<Impl>(Impl{std::make_shared<Scheduler>(std::move(engine)),
                                             std::move(tokenizer), std::move(info)}));
  });
}

const ModelInfo& Model::info() const noexcept { return impl_->info; }

ModelCounters Model::counters() const noexcept { return impl_->scheduler->counters(); }

void Model::ClearCache() const noexcept { impl_->scheduler->ClearCache(); }

Result<Tokenizer> Model::tokenizer() const {
  return CatchAll([&] { return impl_->tokenizer; });
}

}  // namespace kimi
