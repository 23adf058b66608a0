// kimi chat: a conversation in the terminal.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>

#include "chat_view.h"
#include "command.h"
#include "demo_model.h"
#include "interrupt.h"
#include "io.h"
#include "kimi/kimi.h"
#include "media_flags.h"
#include "model_argument.h"
#include "model_flags.h"
#include "question.h"
#include "sampler_flags.h"

namespace kimi::cli {
namespace {

constexpr const char* kHelp =
    "Ctrl-C stops a reply. End a line with \\ to go on in the next.\n"
    "  /image FILE    Show a picture with the next message\n"
    "  /video FILE    The same for a video\n"
    "  /clear         Forget the conversation\n"
    "  /think on|off  Switch thinking\n"
    "  /exit          Leave; so does Ctrl-D\n\n";

ThinkingEffort ParseEffort(const std::string& name) {
  const std::map<std::string, ThinkingEffort> efforts = {{"low", ThinkingEffort::kLow},
                                                         {"high", ThinkingEffort::kHigh},
                                                         {"max", ThinkingEffort::kMax}};
  if (!efforts.contains(name)) throw UsageError("expected low, high or max, not '" + name + "'");
  return efforts.at(name);
}

// Nothing at the end of the input.
std::optional<std::string> ReadEntry(const std::string& prompt) {
  constexpr std::size_t kLongestTypedLine = 4095;  // Linux's terminals drop the rest.
  const bool typed = InputComesFromTerminal();
  if (typed) HintOnInterrupt("\n(Ctrl-D or /exit leaves)\n> ");
  std::string entry;
  for (std::string line;;) {
    if (typed) Remark(entry.empty() ? prompt : "... ");
    if (!std::getline(std::cin, line)) {
      if (typed) Remark("\n");
      return entry.empty() ? std::nullopt : std::optional(entry);
    }
    if (typed && line.size() >= kLongestTypedLine) {
      Remark("The terminal cut that line short, so it is left out. Break it up with \\.\n");
      continue;
    }
    if (line.ends_with('\r')) line.pop_back();
    entry += line;
    if (!line.ends_with('\\')) return entry;
    entry.back() = '\n';
  }
}

// A slash and a word or two, as against a path or a sentence.
bool LooksLikeCommand(std::string_view entry) {
  return entry.starts_with('/') && std::ranges::count(entry, ' ') < 2 &&
         entry.find_first_not_of("abcdefghijklmnopqrstuvwxyz ", 1) == std::string_view::npos;
}

// No shell has seen it, and a terminal quotes or escapes the name of a file that is dropped on it.
std::filesystem::path TypedPath(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  text = text.substr(0, text.find_last_not_of(' ') + 1);
  if (text.size() > 2 && text.front() == text.back() && (text[0] == '\'' || text[0] == '"')) {
    return text.substr(1, text.size() - 2);
  }
  std::string path;
  if (const char* home = std::getenv("HOME"); home != nullptr && text.starts_with("~/")) {
    path = home;
    text.remove_prefix(1);
  }
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 1 < text.size()) ++i;
    path += text[i];
  }
  return path;
}

class ChatCommand : public Command {
 public:
  std::vector<FlagGroup> Flags() override {
    return {
        {"Options",
         {
             ModelArgument(path_, " (default: the demo)"),
             Value("--system", "TEXT", system_, "A system message"),
             media_flags_.Image("for the first message (may be repeated)"),
             media_flags_.Video("for the first message (may be repeated)"),
             Switch("--no-thinking", no_thinking_, "Answer without reasoning first (K2.5 on)"),
             {"--thinking-effort", "low|high|max", "How much to think (K3; default: max)",
              [this](const std::string& name) { effort_ = ParseEffort(name); }},
             Switch("--preserve-thinking", request_.preserve_thinking,
                    "Keep the reasoning of earlier turns in the prompt (K2.6)"),
             Value("--tools", "FILE", tools_file_,
                   "A JSON list of tools in OpenAI's form; you type their results"),
             Value("--json-schema", "FILE", schema_file_, "Make each answer fit this schema"),
             Positive("-n,--max-tokens", request_.generation.max_tokens,
                      "The most tokens in a reply (default: no limit)"),
         }},
        sampling_.Flags("the model's"),
        ModelFlags(options_),
        DraftFlags(options_),
    };
  }

  std::optional<ModelToRun> PrepareModel() override {
    if (media_flags_.size() > 0) RequireVision(options_, "--image or --video");
    return ModelToRun{path_, options_};
  }

  void Run() override {
    const auto tokenizer = Tokenizer::Open(options_.tokenizer.empty() ? path_ : options_.tokenizer);
    const ChatFormat format = ChatFormat::Create(tokenizer.value()).value();
    Prepare(format);

    const Model model = LoadModel(path_, options_);
    RemarkNotes(model.info());
    Session session = Session::Create(model).value();
    request_.sampling = sampling_.Over(format.RecommendedSampling(request_));
    TryRequest(session);
    if (InputComesFromTerminal()) {
      Remark(fmt::format("{}, in the {} format\n", model.info().name, format.info().family));
      Remark(DescribeSetup("", model.info()) + kHelp);
    }

    while (const std::optional<std::string> entry = ReadEntry("> ")) {
      if (*entry == "/exit" || *entry == "/quit") break;
      if (entry->empty() || Obey(*entry, format.info(), model.info())) continue;
      request_.sampling = sampling_.Over(format.RecommendedSampling(request_));
      TakeTurn(session, *entry);
    }
  }

 private:
  // Refuses what it can before the weights are loaded.
  void Prepare(const ChatFormat& format) {
    const ChatFormatInfo& info = format.info();
    const auto need = [&](bool given, bool has, const char* flag) {
      if (!given || has) return;
      throw UsageError(fmt::format("{} has no effect in the {} chat format", flag, info.family));
    };
    need(no_thinking_, info.switches_thinking || !info.has_thinking, "--no-thinking");
    need(effort_.has_value(), info.has_thinking_effort, "--thinking-effort");
    need(request_.preserve_thinking, info.switches_preserve_thinking, "--preserve-thinking");
    if (no_thinking_ && effort_)
      throw UsageError("--thinking-effort does not go with --no-thinking");
    request_.thinking = !no_thinking_;
    request_.thinking_effort = effort_.value_or(request_.thinking_effort);

    if (tools_file_) {
      // As the first member, so that an error's offset is only a little out.
      const auto read =
          format.ReadRequest("{\"tools\":" + ReadFile(*tools_file_) + ",\"messages\":[]}");
      if (!read.ok() || read->tools.empty()) {
        throw std::runtime_error(fmt::format("{}: expected a JSON list of tools; {}",
                                             tools_file_->string(),
                                             read.ok() ? "it has none" : read.status().message()));
      }
      request_.tools = read->tools;
    }
    if (schema_file_) {
      request_.response_format = ResponseFormat::kJsonSchema;
      request_.schema = ReadFile(*schema_file_);
    }
    if (system_) request_.messages.push_back({.role = Role::kSystem, .content = *system_});
    Sampler::Create(sampling_.Over({})).status().Check();
    if (media_flags_.size() > 0) CatchInterrupt();  // So that FFmpeg is ended too.
    attached_ = media_flags_.Open();
    format.Render(WithEmptyTurn(attached_)).status().Check();
  }

  ChatRequest WithEmptyTurn(std::span<const Media> media) const {
    ChatRequest request = request_;
    request.messages.push_back(UserMessage(media, ""));
    return request;
  }

  // So that a bad schema is met before anything is typed.
  void TryRequest(Session& session) const {
    Reply::Start(session, WithEmptyTurn({})).status().Check();
  }

  // False if `entry` is no command.
  bool Obey(const std::string& entry, const ChatFormatInfo& info, const ModelInfo& model) {
    if (entry == "/clear") {
      request_.messages.resize(system_ ? 1 : 0);
      attached_.clear();
    } else if (entry.starts_with("/image ") || entry.starts_with("/video ")) {
      Attach(entry.starts_with("/image") ? MediaKind::kImage : MediaKind::kVideo,
             TypedPath(entry.substr(entry.find(' '))), info.has_media && model.image_tokens > 0);
    } else if (entry == "/think on" || entry == "/think off") {
      request_.thinking = entry == "/think on";
      if (!info.switches_thinking) {
        Remark(fmt::format("The {} chat format cannot switch thinking.\n", info.family));
      }
    } else if (LooksLikeCommand(entry)) {
      Remark((entry == "/help" ? "" : "There is no command " + entry + ".\n") + kHelp);
    } else {
      return false;
    }
    return true;
  }

  // After an error a person can try again; a pipe cannot.
  void Attach(MediaKind kind, const std::filesystem::path& path, bool sees) {
    CatchInterrupt();
    try {
      if (!sees) throw std::runtime_error("this model takes only text; see --vision and --mmproj");
      attached_.push_back(OpenMedia(kind, path));
    } catch (const std::runtime_error& error) {
      if (!InputComesFromTerminal()) throw;
      Remark(fmt::format("kimi: {}\n\n", error.what()));
    }
  }

  // Likewise. A turn that comes to no answer is forgotten, with what it showed.
  void TakeTurn(Session& session, const std::string& text) {
    const std::size_t before = request_.messages.size();
    request_.messages.push_back(UserMessage(std::exchange(attached_, {}), text));
    try {
      while (Answer(session) && AskForResults()) {
      }
    } catch (const Error& error) {
      if (!InputComesFromTerminal()) throw;
      const bool full = error.code() == ErrorCode::kContextFull;
      Remark(fmt::format("kimi: {}{}\n\n", error.what(), full ? "; /clear starts again" : ""));
    }
    const Message& last = request_.messages.back();
    if (last.role == Role::kAssistant && last.tool_calls.empty()) return;
    request_.messages.resize(before);
    Remark("That turn came to no answer, and is forgotten.\n\n");
  }

  // Adds the reply to the conversation, and says whether it awaits the results of calls.
  bool Answer(Session& session) {
    CatchInterrupt();
    session.WithdrawCancel();
    const CancelOnInterrupt cancel(session);
    Result<Reply> started = Reply::Start(session, request_);  // It reads pictures and videos.
    if (started.status().code() == ErrorCode::kCancelled) return false;
    Reply& reply = started.value();
    const SessionCounters before = session.counters();
    ReplyView view;
    ChatFinish finish = ChatFinish::kNone;
    while (!reply.done() && !Interrupted()) {
      const Result<ChatEvent> event = reply.Next();
      if (event.status().code() == ErrorCode::kCancelled) break;
      view.Show(event.value());
      finish = event->finish;
    }
    const char* note = !reply.done() ? "stopped" : finish == ChatFinish::kLength ? "cut short" : "";
    const Acceptance acceptance = Acceptance::Between(before, session.counters());
    view.End(note, options_.draft.empty() ? "" : acceptance.Describe());

    Message message = reply.message().value();
    const bool calls = finish == ChatFinish::kToolCalls;
    if (!calls) message.tool_calls.clear();
    if (reply.done() || !message.content.text().empty()) request_.messages.push_back(message);
    return calls;
  }

  bool AskForResults() {
    const std::vector<ToolCall> calls = request_.messages.back().tool_calls;
    for (const ToolCall& call : calls) {
      const auto result = ReadEntry(fmt::format("result of call {}> ", &call - calls.data() + 1));
      if (!result) return false;
      request_.messages.push_back(
          {.role = Role::kTool, .content = *result, .tool_call_id = call.id});
    }
    return true;
  }

  std::filesystem::path path_ = DemoModel();
  std::optional<std::string> system_;
  std::optional<std::filesystem::path> tools_file_;
  std::optional<std::filesystem::path> schema_file_;
  bool no_thinking_ = false;
  std::optional<ThinkingEffort> effort_;
  MediaFlags media_flags_;
  std::vector<Media> attached_;  // For the next message.
  SamplerFlags sampling_;
  ModelOptions options_;
  ChatRequest request_;
};

}  // namespace

std::unique_ptr<Command> MakeChatCommand() { return std::make_unique<ChatCommand>(); }

}  // namespace kimi::cli
