// K3 writes tags, whose headers run from «open» or «close» to «sep». A call's <argument> tags are
// turned into a JSON object as they come.

#include <optional>

#include "base/json.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "chat/parser.h"

namespace kimi {
namespace {

// The value of `key="value"` among `attributes`.
std::optional<std::string> FindAttribute(std::string_view attributes, std::string_view key) {
  while (true) {
    const std::size_t equals = attributes.find("=\"");
    if (equals == std::string_view::npos) return std::nullopt;
    const std::size_t end = attributes.find('"', equals + 2);
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view before = attributes.substr(0, equals);
    if (before.substr(before.find_last_of(kJsonSpaces) + 1) == key) {
      const std::string value(attributes.substr(equals + 2, end - equals - 2));
      return ReplaceAll(value, {{"&quot;", "\""}, {"&amp;", "&"}});
    }
    attributes.remove_prefix(end + 1);
  }
}

class K3Parser final : public Parser {
 public:
  K3Parser(const Dialect& dialect, const Conversation& conversation, Transcript transcript)
      : Parser(dialect, conversation, std::move(transcript)) {}

 private:
  enum class Header { kNone, kOpening, kClosing };
  // What the open call has had. What is streamed cannot be taken back, so its first kind counts.
  enum class Call { kNone, kEmpty, kEntries, kJsonBlock };
  enum class Body { kNone, kString, kTyped, kJsonBlock };

  void OnMarker(TokenId marker) override {
    if (marker == markers().open || marker == markers().close) {
      header_ = marker == markers().open ? Header::kOpening : Header::kClosing;
      header_bytes_.clear();
    } else if (marker == markers().sep && header_ != Header::kNone) {
      const bool opens = std::exchange(header_, Header::kNone) == Header::kOpening;
      const std::string header = ToValidUtf8(TrimSpaces(header_bytes_));
      const std::string_view tag =
          std::string_view(header).substr(0, header.find_first_of(kJsonSpaces));
      OnTag(opens, tag, std::string_view(header).substr(tag.size()));
    }
  }

  bool TakeBytes(std::string_view bytes) override {
    if (header_ != Header::kNone) {
      header_bytes_ += bytes;
      return true;
    }
    if (body_ != Body::kNone) AddToBody(decoder_.Push(bytes, /*last=*/false));
    return body_ != Body::kNone;
  }

  // A cut adds no closing mark, so that nobody takes half a call for a whole one.
  void OnEnd(bool stopped) override {
    if (stopped) return FinishCall();
    AddToBody(decoder_.Push("", /*last=*/true));
    if (call_ == Call::kEmpty) transcript().AddArguments("{");
  }

  void OnTag(bool opens, std::string_view tag, std::string_view attributes) {
    if (tag == "argument" || tag == "json") {
      const bool is_block = tag == "json";
      if (opens || is_block == (body_ == Body::kJsonBlock)) FinishBody();
      if (opens) BeginBody(is_block, attributes);
      return;
    }
    if (tag != "think" && tag != "response" && tag != "tools" && tag != "call" &&
        tag != "message") {
      return;
    }
    FinishCall();
    if (tag == "think") return SwitchTo(opens ? Channel::kReasoning : Channel::kText);
    if (opens && tag == "response") return SwitchTo(Channel::kText);
    if (opens && tag == "message") return;
    SwitchTo(Channel::kNowhere);
    if (opens && tag == "call") {
      transcript().BeginCall("", FindAttribute(attributes, "tool").value_or(""));
      call_ = Call::kEmpty;
    }
  }

  void BeginBody(bool is_block, std::string_view attributes) {
    SwitchTo(Channel::kNowhere);
    if (call_ == Call::kEmpty && is_block) {
      call_ = Call::kJsonBlock;
      body_ = Body::kJsonBlock;
    }
    if (is_block || call_ == Call::kNone || call_ == Call::kJsonBlock) return;

    key_ = FindAttribute(attributes, "key").value_or("");
    const bool is_string = FindAttribute(attributes, "type").value_or("string") == "string";
    body_ = is_string ? Body::kString : Body::kTyped;
    if (is_string) AddEntry("\"");
  }

  void AddEntry(std::string_view value) {
    transcript().AddArguments(call_ == Call::kEmpty ? "{" : ", ");
    transcript().AddArguments(QuoteJson(key_).append(": ").append(value));
    call_ = Call::kEntries;
  }

  // A typed value waits until it is whole, since it becomes a string if it is not JSON.
  void AddToBody(std::string_view text) {
    if (body_ == Body::kTyped) value_ += text;
    if (body_ == Body::kJsonBlock) transcript().AddArguments(text);
    if (body_ == Body::kString) {
      AppendJsonEscaped(text, value_);
      transcript().AddArguments(value_);
      value_.clear();
    }
  }

  void FinishBody() {
    AddToBody(decoder_.Push("", /*last=*/true));
    if (body_ == Body::kString) transcript().AddArguments("\"");
    if (body_ == Body::kTyped) {
      const std::string_view trimmed = TrimSpaces(value_);
      AddEntry(IsJson(trimmed) ? std::string(trimmed) : QuoteJson(value_));
    }
    value_.clear();
    body_ = Body::kNone;
  }

  void FinishCall() {
    FinishBody();
    if (call_ == Call::kEmpty) transcript().AddArguments("{}");
    if (call_ == Call::kEntries) transcript().AddArguments("}");
    call_ = Call::kNone;
  }

  Header header_ = Header::kNone;
  std::string header_bytes_;
  Call call_ = Call::kNone;
  Body body_ = Body::kNone;
  TextStream decoder_;
  std::string key_;
  std::string value_;
};

}  // namespace

std::unique_ptr<Parser> MakeK3Parser(const Dialect& dialect, const Conversation& conversation,
                                     Transcript transcript) {
  return std::make_unique<K3Parser>(dialect, conversation, std::move(transcript));
}

}  // namespace kimi
