// Making errors. A message says where, what was found, what was expected, and what
// to do about it.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "base/status.h"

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
inline constexpr ErrorMaker<ErrorCode::kDeviceFailure> DeviceFailure;

}  // namespace kimi
