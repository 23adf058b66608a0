// Turns Ctrl-C into a cancellation, so that a command unwinds and cleans up.
#pragma once

#include "kimi/session.h"

namespace kimi::cli {

// Forgets any Ctrl-C so far. The next is only recorded, and a second ends the process.
void CatchInterrupt();

// Until the next CatchInterrupt(), Ctrl-C only remarks `hint`, which must last as long.
void HintOnInterrupt(const char* hint);

bool Interrupted();

// While it lives, Ctrl-C cancels `session`; so does one that came earlier. One at a time.
class CancelOnInterrupt {
 public:
  explicit CancelOnInterrupt(Session& session);
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt();
};

}  // namespace kimi::cli
