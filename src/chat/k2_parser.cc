// The K2 line writes a call as «tool_call_begin» ID «tool_call_argument_begin» JSON
// «tool_call_end».
#include "base/utf8.h"
#include "chat/call_id.h"
#include "chat/parser.h"

namespace kimi {
namespace {

class K2Parser final : public Parser {
 public:
  K2Parser(const Dialect& dialect, const Conversation& conversation, Transcript transcript)
      : Parser(dialect, conversation, std::move(transcript)) {}

 private:
  enum class Place { kOutside, kId, kArguments };

  // Models do start calls without closing their thinking, and leave out markers.
  void OnMarker(TokenId marker) override {
    const Markers& m = markers();
    if (marker == m.end_think && channel() == Channel::kReasoning) {
      SwitchTo(Channel::kText);
    } else if (marker == m.arguments && place_ == Place::kId) {
      AnnounceCall();
    } else if (marker == m.calls || marker == m.end_calls || marker == m.call ||
               marker == m.end_call) {
      SwitchTo(Channel::kNowhere);
      if (place_ == Place::kId) AnnounceCall();
      FinishCall();
      if (marker == m.call) place_ = Place::kId;
    }
  }

  bool TakeBytes(std::string_view bytes) override {
    if (place_ == Place::kId) id_ += bytes;
    if (place_ == Place::kArguments) AddTrimmed(arguments_.Push(bytes, /*last=*/false));
    return place_ != Place::kOutside;
  }

  void OnEnd(bool /*stopped*/) override { FinishCall(); }

  void AnnounceCall() {
    const std::string id = ToValidUtf8(TrimSpaces(id_));
    transcript().BeginCall(id, NameInCallId(id));
    id_.clear();
    place_ = Place::kArguments;
  }

  // Spaces are held back until something follows them.
  void AddTrimmed(std::string_view text) {
    const std::size_t end = text.find_last_not_of(kJsonSpaces) + 1;
    if (end > 0) {
      if (has_arguments_) transcript().AddArguments(spaces_);
      transcript().AddArguments(has_arguments_ ? text.substr(0, end) : TrimSpaces(text));
      spaces_.clear();
      has_arguments_ = true;
    }
    spaces_ += text.substr(end);
  }

  void FinishCall() {
    if (place_ == Place::kArguments) {
      AddTrimmed(arguments_.Push("", /*last=*/true));
      if (!has_arguments_) transcript().AddArguments("{}");
    }
    place_ = Place::kOutside;
    has_arguments_ = false;
  }

  Place place_ = Place::kOutside;
  std::string id_;
  TextStream arguments_;
  std::string spaces_;
  bool has_arguments_ = false;
};

}  // namespace

std::unique_ptr<Parser> MakeK2Parser(const Dialect& dialect, const Conversation& conversation,
                                     Transcript transcript) {
  return std::make_unique<K2Parser>(dialect, conversation, std::move(transcript));
}

}  // namespace kimi
