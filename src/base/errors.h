// Making and passing on errors. A message says where, what was found, what was expected, and what
// to do about it.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <exception>
#include <new>
#include <string>
#include <utility>

#include "kimi/result.h"

namespace kimi {

// Called with a format and its arguments, gives a Status of code `kCode`.
template <ErrorCode kCode>
struct ErrorMaker {
  template <typename... Args>
  Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {kCode, fmt::format(format, std::forward<Args>(args)...)};
  }
};

inline constexpr ErrorMaker<ErrorCode::kInvalidArgument> InvalidArgument;
inline constexpr ErrorMaker<ErrorCode::kNotFound> NotFound;
inline constexpr ErrorMaker<ErrorCode::kDataLoss> DataLoss;
inline constexpr ErrorMaker<ErrorCode::kUnsupported> Unsupported;
inline constexpr ErrorMaker<ErrorCode::kIo> IoError;
inline constexpr ErrorMaker<ErrorCode::kOutOfMemory> OutOfMemory;
inline constexpr ErrorMaker<ErrorCode::kContextFull> ContextFull;
inline constexpr ErrorMaker<ErrorCode::kCancelled> Cancelled;
inline constexpr ErrorMaker<ErrorCode::kFailedPrecondition> FailedPrecondition;
inline constexpr ErrorMaker<ErrorCode::kBusy> Busy;
inline constexpr ErrorMaker<ErrorCode::kNonFinite> NonFinite;
inline constexpr ErrorMaker<ErrorCode::kInternal> InternalError;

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
