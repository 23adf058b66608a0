// kimi logits: the model's output for given ids, for comparison with other implementations.

#include <algorithm>

#include "command.h"
#include "interrupt.h"
#include "io.h"
#include "kimi/kimi.h"
#include "model_argument.h"
#include "model_flags.h"
#include "npy_writer.h"

namespace kimi::cli {
namespace {

// As many whole steps as keep the logits in memory to about 256 MiB. The model cuts longer input
// into the same steps, so the result is that of appending everything at once.
std::size_t DefaultChunk(const ModelInfo& info) {
  constexpr std::size_t kFloats = std::size_t{1} << 26;
  return std::max<std::size_t>(kFloats / info.vocab_size / info.step_tokens, 1) * info.step_tokens;
}

class LogitsCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    return {
        {"Options",
         {
             Required(ModelArgument(path_)),
             Required(Value("--tokens", "FILE", tokens_file_, "Token ids separated by spaces")),
             Required(Value("--out", "FILE", out_, "Where to write float32 [tokens, vocabulary]")),
             Positive("--chunk", chunk_, "Append N tokens at a time; 1 is the decode path"),
         }},
        ModelFlags(options_),
    };
  }

  std::optional<ModelToRun> PrepareModel() override { return ModelToRun{path_, options_}; }

  void Run() override {
    const std::vector<TokenId> tokens = ReadIds(tokens_file_);
    NpyWriter writer(out_);
    const Preflight preflight(path_, options_);
    preflight.CheckIds(tokens, tokens_file_);
    preflight.CheckLength(tokens.size());
    if (options_.memory_limit > 0) ShareLimit(tokens.size(), preflight.vocab_size());
    const Model model = LoadModel(path_, options_);
    const ModelInfo& info = model.info();
    RemarkNotes(info);
    CheckContext(info, tokens.size());
    Session session = Session::Create(model).value();
    const CancelOnInterrupt cancel(session);

    writer.WriteHeader(tokens.size(), info.vocab_size);
    const std::size_t chunk = chunk_ > 0 ? chunk_ : DefaultChunk(info);
    std::vector<float> logits;
    for (std::span<const TokenId> rest = tokens; !rest.empty();) {
      const std::size_t count = std::min(chunk, rest.size());
      logits.resize(count * info.vocab_size);
      session.Append(rest.first(count), logits).Check();
      writer.WriteValues(logits);
      rest = rest.subspan(count);
    }
    writer.Finish();
  }

 private:
  // The logits in hand count against the limit too, so there is only one step of them.
  void ShareLimit(std::size_t tokens, std::size_t vocab_size) {
    if (options_.world.size > 1) return;  // Only all ranks together can plan.
    const ModelPlan plan = PlanModel(path_, options_).value();
    if (!plan.fits) return;  // Loading says so.
    if (chunk_ == 0) chunk_ = plan.step_tokens;
    const std::uint64_t bytes = std::min(chunk_, tokens) * vocab_size * sizeof(float);
    options_.memory_limit -= std::min(bytes, options_.memory_limit - 1);
    if (PlanModel(path_, options_)->fits) return;
    throw std::runtime_error("the memory limit has room for the model, but not also for " +
                             FormatBytes(bytes) + " of logits; raise it, or lower --chunk");
  }

  std::filesystem::path path_;
  std::filesystem::path tokens_file_;
  std::filesystem::path out_;
  std::size_t chunk_ = 0;
  ModelOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeLogitsCommand() { return std::make_unique<LogitsCommand>(); }

}  // namespace kimi::cli
