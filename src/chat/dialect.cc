#include "chat/dialect.h"

#include <optional>
#include <utility>
#include <vector>

#include "base/errors.h"

namespace kimi {
namespace {

constexpr std::string_view kKimiIntroduction =
    "You are Kimi, an AI assistant created by Moonshot AI.";

// The names are literals, which the C API gives out as C strings.
constexpr ChatFamily kMoonlight = {
    .info = {.family = "moonlight"},
    .shows_names = false,
    .default_system = "You are a helpful assistant",
};
constexpr ChatFamily kK2 = {
    .info = {.family = "k2", .has_tools = true},
    .default_system = kKimiIntroduction,
    .newline_after_default = true,
};
constexpr ChatFamily kK2Thinking = {
    .info = {.family = "k2-thinking", .has_tools = true, .has_thinking = true},
    .default_system = kKimiIntroduction,
};
constexpr ChatFamily kK25 = {
    .info = {.family = "k2.5",
             .has_tools = true,
             .has_thinking = true,
             .has_media = true,
             .switches_thinking = true},
    .declares_in_typescript = true,
    .top_p = 0.95F,
};
constexpr ChatFamily kK26 = [] {
  ChatFamily family = kK25;
  family.info.family = "k2.6";
  family.info.switches_preserve_thinking = true;
  return family;
}();
constexpr ChatFamily kK3 = {
    .info = {.family = "k3",
             .has_tools = true,
             .has_thinking = true,
             .has_media = true,
             .switches_thinking = true,
             .has_thinking_effort = true},
    .tagged = true,
    .media_settings = MediaSettings::OfK3(),
    .plain_temperature = 1,
    .top_p = 0.95F,
};

std::optional<ChatFamily> FamilyOf(std::string_view chat_template) {
  const auto has = [&](std::string_view word) {
    return chat_template.find(word) != std::string_view::npos;
  };
  if (has("preserve_thinking")) return kK26;
  if (has("tools_ts_str") || has("media_begin")) return kK25;
  if (has("<think>")) return kK2Thinking;
  if (has("tool_calls_section_begin")) {
    ChatFamily family = kK2;
    if (!has("You are ")) family.default_system = {};
    return family;
  }
  if (has("im_middle")) return kMoonlight;
  return std::nullopt;
}

using MarkerNames = std::vector<std::pair<TokenId Markers::*, std::string_view>>;

MarkerNames MarkersOf(const ChatFamily& family) {
  if (family.tagged) {
    return {{&Markers::end_of_turn, "<|end_of_msg|>"},
            {&Markers::open, "<|open|>"},
            {&Markers::close, "<|close|>"},
            {&Markers::sep, "<|sep|>"}};
  }
  MarkerNames names = {{&Markers::end_of_turn, "<|im_end|>"},
                       {&Markers::system, "<|im_system|>"},
                       {&Markers::user, "<|im_user|>"},
                       {&Markers::assistant, "<|im_assistant|>"},
                       {&Markers::middle, "<|im_middle|>"}};
  if (family.info.has_thinking) {
    names.insert(names.end(), {{&Markers::think, "<think>"}, {&Markers::end_think, "</think>"}});
  }
  if (family.info.has_tools) {
    names.insert(names.end(), {{&Markers::calls, "<|tool_calls_section_begin|>"},
                               {&Markers::end_calls, "<|tool_calls_section_end|>"},
                               {&Markers::call, "<|tool_call_begin|>"},
                               {&Markers::arguments, "<|tool_call_argument_begin|>"},
                               {&Markers::end_call, "<|tool_call_end|>"}});
  }
  return names;
}

// Sets all of them, or none. A text-only variant of a model may come without them.
bool FindMediaMarkers(const BpeTokenizer& tokenizer, Markers& markers) {
  Markers found = markers;
  for (const auto& [marker, name] : MarkerNames{{&Markers::media, "<|media_begin|>"},
                                                {&Markers::media_content, "<|media_content|>"},
                                                {&Markers::media_pad, "<|media_pad|>"},
                                                {&Markers::end_media, "<|media_end|>"}}) {
    const std::optional<TokenId> token = tokenizer.FindControl(name);
    if (!token) return false;
    found.*marker = *token;
  }
  markers = found;
  return true;
}

}  // namespace

Result<Dialect> RecogniseDialect(const BpeTokenizer& tokenizer, std::string_view chat_template) {
  const std::optional<ChatFamily> family =
      tokenizer.FindControl("<|open|>") ? kK3 : FamilyOf(chat_template);
  if (!family) {
    return Unsupported(
        "the tokenizer has {}, so there is no telling how to chat with this model; supply a "
        "folder with the tokenizer and chat_template.jinja of Moonshot's release (the `tokenizer` "
        "option, or --tokenizer DIR)",
        chat_template.empty() ? "no chat template" : "a chat template that is not Kimi's");
  }

  Dialect dialect{&tokenizer, *family};
  for (const auto& [marker, name] : MarkersOf(*family)) {
    const std::optional<TokenId> token = tokenizer.FindControl(name);
    if (!token) {
      return DataLoss(
          "the chat format is {}'s, but the tokenizer has no control token {}; take the tokenizer "
          "and the template from one release",
          family->info.family, name);
    }
    dialect.markers.*marker = *token;
  }
  dialect.family.info.has_media =
      family->info.has_media && FindMediaMarkers(tokenizer, dialect.markers);
  return dialect;
}

Status CheckTakesMedia(const ChatFamily& family) {
  if (family.info.has_media) return {};
  return Unsupported(
      "this model's {} chat format has no tokens for pictures and videos; send it text alone",
      family.info.family);
}

}  // namespace kimi
