#include "chat_view.h"

#include <fmt/core.h>

#include <cstdlib>
#include <string>

namespace kimi::cli {
namespace {

using Kind = ChatEvent::Kind;

// A model repeats what it has read, so its output must not be able to command the terminal.
std::string WithoutControls(std::string_view text) {
  std::string shown;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const bool is_c1 = byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0;
    if (is_c1) {
      ++i;
    } else if ((byte >= ' ' && byte != 0x7F) || byte == '\n' || byte == '\t') {
      shown += text[i];
    }
  }
  return shown;
}

}  // namespace

void ReplyView::Show(const ChatEvent& event) {
  if (usage_.completion_tokens == 0) since_first_token_ = {};
  usage_ = event.usage;
  if (event.kind == Kind::kNone || event.kind == Kind::kFinish) return;
  if (event.kind != Kind::kToolArguments) {
    if (event.kind != part_ || event.kind == Kind::kToolCall) EndPart();
    part_ = event.kind;
  }
  Write(event.kind == Kind::kToolCall ? fmt::format("[calls {}] ", event.tool_name) : event.text);
}

void ReplyView::End(std::string_view note, std::string_view more) {
  EndPart();
  std::string line = fmt::format("{} tokens", usage_.completion_tokens);
  if (usage_.completion_tokens > 1) {
    const auto decoded = static_cast<double>(usage_.completion_tokens - 1);
    line += fmt::format(", {:.1f} tokens/s; {} of the prompt's {} reused",
                        decoded / since_first_token_.seconds(), usage_.cached_tokens,
                        usage_.prompt_tokens);
  }
  if (!more.empty()) line += fmt::format("; {}", more);
  Aside(fmt::format("[{}{}{}]\n\n", note, note.empty() ? "" : "; ", line));
}

void ReplyView::EndPart() {
  if (part_ != Kind::kNone) Write("\n");
  part_ = Kind::kNone;
}

void ReplyView::Aside(std::string_view text) const {
  if (!on_terminal_) return Remark(WithoutControls(text));
  const bool plain = std::getenv("NO_COLOR") != nullptr;
  Print(
      fmt::format("{}{}{}", plain ? "" : "\x1b[2m", WithoutControls(text), plain ? "" : "\x1b[0m"));
}

void ReplyView::Write(std::string_view text) const {
  if (part_ != Kind::kText) return Aside(text);
  Print(on_terminal_ ? WithoutControls(text) : text);
}

}  // namespace kimi::cli
