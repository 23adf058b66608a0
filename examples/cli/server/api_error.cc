#include "api_error.h"

#include <new>
#include <optional>
#include <utility>

#include "json_writer.h"

namespace kimi::cli::server {
namespace {

ApiError FromLibrary(const Error& error) {
  switch (error.code()) {
    case ErrorCode::kInvalidArgument:
    case ErrorCode::kFailedPrecondition:
      return {400, error.what()};
    case ErrorCode::kUnsupported:
      return {400, error.what(), "unsupported"};
    case ErrorCode::kContextFull:
      return {400, error.what(), "context_length_exceeded"};
    case ErrorCode::kOutOfMemory:
      return {503, error.what(), "out_of_memory"};
    case ErrorCode::kNonFinite:  // No client can cause it: a logit_bias is read as a finite one.
      return {500, error.what(), "non_finite_logits"};
    case ErrorCode::kDeviceFailure:
      return {500, error.what(), kDeviceFailure};
    default:
      return {500, error.what()};
  }
}

const char* TypeOf(int status) {
  if (status >= 500) return "server_error";
  if (status == 429) return "rate_limit_error";
  if (status == 403) return "permission_error";
  return status == 401 ? "authentication_error" : "invalid_request_error";
}

std::optional<std::string> NullIfEmpty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace

ApiError::ApiError(int status, const std::string& message, std::string code, std::string param)
    : std::runtime_error(message),
      status_(status),
      code_(std::move(code)),
      param_(std::move(param)) {}

ApiError ApiError::Current() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const Error& error) {
    return FromLibrary(error);
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory", "out_of_memory"};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

std::string ApiError::ToJson() const {
  Object error;
  error.Add("message", what()).Add("type", TypeOf(status_));
  error.Add("param", NullIfEmpty(param_)).Add("code", NullIfEmpty(code_));
  return Object().Add("error", error).text();
}

ApiError ClientLeft() { return {kClientLeft, "the client closed the connection"}; }
ApiError ShuttingDown() { return {503, "the server is shutting down", "shutting_down"}; }

ApiError BadKey(const std::string& key, const std::string& complaint) {
  return {400, key + " " + complaint, "", key};
}

}  // namespace kimi::cli::server
