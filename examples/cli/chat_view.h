// Shows one reply as it is generated.
#pragma once

#include <string_view>

#include "io.h"
#include "kimi/chat.h"

namespace kimi::cli {

// The text goes to standard output. All else is an aside: dimmed beside it on a terminal, and
// otherwise sent to standard error, so that a pipe gets the answer alone.
class ReplyView {
 public:
  void Show(const ChatEvent& event);

  // Ends the line, and gives the speed between `note` and `more`, which may be empty.
  void End(std::string_view note, std::string_view more);

 private:
  void EndPart();
  void Aside(std::string_view text) const;
  void Write(std::string_view text) const;

  bool on_terminal_ = OutputGoesToTerminal();
  ChatEvent::Kind part_ = ChatEvent::Kind::kNone;
  ChatUsage usage_;
  Stopwatch since_first_token_;
};

}  // namespace kimi::cli
