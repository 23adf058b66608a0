// kimi inspect: what a checkpoint holds, from its headers alone.

#include "kimi/tools/inspect.h"

#include <fmt/core.h>

#include "command.h"
#include "io.h"
#include "json.h"
#include "model_argument.h"
#include "weight_table.h"

namespace kimi::cli {
namespace {

Json ToJson(const tools::CheckpointReport& report) {
  Json yarn;
  if (report.yarn) {
    yarn = Json::Object({{"factor", report.yarn->factor},
                         {"original_context", report.yarn->original_context},
                         {"beta_fast", report.yarn->beta_fast},
                         {"beta_slow", report.yarn->beta_slow}});
  }
  return Json::Object({
      {"name", report.name},
      {"container", report.container},
      {"architecture", report.architecture},
      {"files", report.files},
      {"tensors", report.tensors},
      {"bytes", report.bytes},
      {"parameters", report.parameters},
      {"active_parameters", report.active_parameters},
      {"layers", report.layers},
      {"kda_layers", report.kda_layers},
      {"sparse_layers", report.sparse_layers},
      {"sparse_positions", report.sparse_positions},
      {"hidden_size", report.hidden_size},
      {"heads", report.heads},
      {"experts", report.experts},
      {"experts_per_token", report.experts_per_token},
      {"vocab_size", report.vocab_size},
      {"max_context", report.max_context},
      {"has_rope", report.has_rope},
      {"yarn", yarn},
      {"has_tokenizer", report.has_tokenizer},
      {"vision_parameters", report.vision_parameters},
      {"weights", WeightsToJson(report.weights)},
      {"notes", Json::Array({report.notes.begin(), report.notes.end()})},
  });
}

std::string DescribeContext(const tools::CheckpointReport& report) {
  std::string text = fmt::format("{} tokens", report.max_context);
  if (const auto& yarn = report.yarn) {
    text += fmt::format(", by YaRN x{} from {} (betas {} and {})", yarn->factor,
                        yarn->original_context, yarn->beta_fast, yarn->beta_slow);
  }
  return text;
}

std::string DescribeLayers(const tools::CheckpointReport& report) {
  std::string text =
      fmt::format("{}, {} wide, {} heads", report.layers, report.hidden_size, report.heads);
  if (report.kda_layers > 0) text += fmt::format("; {} are KDA", report.kda_layers);
  if (report.sparse_layers > 0) {
    text += fmt::format("; {} attend to at most {} positions", report.sparse_layers,
                        report.sparse_positions);
  }
  return text;
}

void PrintSummary(const tools::CheckpointReport& report) {
  const auto row = [](const char* label, const std::string& text) {
    Print(fmt::format("{:<14}{}\n", label, text));
  };
  row("name", report.name);
  row("architecture", report.architecture);
  row("files", fmt::format("{} {}, {} tensors, {}", report.files, report.container, report.tensors,
                           FormatBytes(report.bytes)));
  row("parameters", fmt::format("{}, of which a token uses {}", FormatCount(report.parameters),
                                FormatCount(report.active_parameters)));
  row("layers", DescribeLayers(report));
  row("experts",
      fmt::format("{}, of which a token uses {}", report.experts, report.experts_per_token));
  row("context", DescribeContext(report));
  row("vocabulary", fmt::format("{} tokens, {} a tokenizer", report.vocab_size,
                                report.has_tokenizer ? "with" : "without"));
  if (report.vision_parameters > 0)
    row("vision tower", FormatCount(report.vision_parameters) + " parameters");
}

class InspectCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    return {{"Options",
             {
                 Required(ModelArgument(path_)),
                 Switch("--json", json_, "Print one JSON object"),
             }}};
  }

  void Run() override {
    const tools::CheckpointReport report = tools::Inspect(path_).value();
    if (json_) return Print(ToJson(report).text() + "\n");
    PrintSummary(report);
    Print("\n");
    PrintWeights(report.weights);
    if (!report.notes.empty()) Print("\n");
    for (const std::string& note : report.notes) Print("note: " + note + "\n");
  }

 private:
  std::filesystem::path path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeInspectCommand() { return std::make_unique<InspectCommand>(); }

}  // namespace kimi::cli
