// Passing errors on. Needs only the standard library, so the CUDA module can use it.
#pragma once

#include <string>
#include <utility>

#include "kimi/result.h"

namespace kimi {

// A size for a message, such as "1.5 GiB".
std::string FormatBytes(double bytes);

// The exception being handled, as a Status.
Status CurrentExceptionStatus() noexcept;

// Runs `body`, which returns a Status or a Result, and turns any exception into an error. Every
// public entry point goes through it.
template <typename Body>
auto CatchAll(Body&& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (...) {
    return CurrentExceptionStatus();
  }
}

}  // namespace kimi

#define KIMI_RETURN_IF_ERROR(expression)                          \
  do {                                                            \
    if (::kimi::Status failure_ = (expression); !failure_.ok()) { \
      return failure_;                                            \
    }                                                             \
  } while (false)

// KIMI_ASSIGN_OR_RETURN(const int count, ReadCount());
#define KIMI_ASSIGN_OR_RETURN(target, expression) \
  KIMI_ASSIGN_VIA(KIMI_JOIN(result_, __COUNTER__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define KIMI_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                       \
  if (!result.ok()) return result.status();         \
  target = std::move(result).value()
// NOLINTEND(bugprone-macro-parentheses)
#define KIMI_JOIN(a, b) KIMI_JOIN_EXPANDED(a, b)
#define KIMI_JOIN_EXPANDED(a, b) a##b
