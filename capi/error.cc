#include <cstdlib>
#include <cstring>
#include <new>
#include <stdexcept>

#include "translate.h"

// The message follows it in the same block of memory, except in the one static error.
struct kimi_error {
  kimi::ErrorCode code;
  const char* message;
};

namespace kimi::capi {
namespace {

static_assert(Same(KIMI_OK, ErrorCode::kOk) &&
              Same(KIMI_ERROR_INVALID_ARGUMENT, ErrorCode::kInvalidArgument) &&
              Same(KIMI_ERROR_NOT_FOUND, ErrorCode::kNotFound) &&
              Same(KIMI_ERROR_DATA_LOSS, ErrorCode::kDataLoss) &&
              Same(KIMI_ERROR_UNSUPPORTED, ErrorCode::kUnsupported) &&
              Same(KIMI_ERROR_IO, ErrorCode::kIo) &&
              Same(KIMI_ERROR_OUT_OF_MEMORY, ErrorCode::kOutOfMemory) &&
              Same(KIMI_ERROR_CONTEXT_FULL, ErrorCode::kContextFull) &&
              Same(KIMI_ERROR_CANCELLED, ErrorCode::kCancelled) &&
              Same(KIMI_ERROR_FAILED_PRECONDITION, ErrorCode::kFailedPrecondition) &&
              Same(KIMI_ERROR_BUSY, ErrorCode::kBusy) &&
              Same(KIMI_ERROR_NON_FINITE, ErrorCode::kNonFinite) &&
              Same(KIMI_ERROR_INTERNAL, ErrorCode::kInternal) &&
              Same(KIMI_ERROR_DEVICE_FAILURE, ErrorCode::kDeviceFailure));

// Reporting this one needs no memory. Nothing writes to it.
constinit kimi_error out_of_memory = {ErrorCode::kOutOfMemory, "out of memory"};

kimi_error* NewError(ErrorCode code, const char* message) noexcept {
  const std::size_t size = std::strlen(message) + 1;
  auto* block = static_cast<char*>(std::malloc(sizeof(kimi_error) + size));
  if (block == nullptr) return &out_of_memory;
  char* copy = block + sizeof(kimi_error);
  std::memcpy(copy, message, size);
  return new (block) kimi_error{code, copy};
}

}  // namespace

kimi_error* CurrentError() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return NewError(error.code(), error.what());
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return NewError(ErrorCode::kInternal, error.what());
  } catch (...) {
    return NewError(ErrorCode::kInternal, "unexpected exception of unknown type");
  }
}

}  // namespace kimi::capi

int32_t kimi_error_code(const kimi_error* error) {
  return static_cast<int32_t>(error != nullptr ? error->code : kimi::ErrorCode::kOk);
}

const char* kimi_error_message(const kimi_error* error) {
  return error != nullptr ? error->message : "";
}

void kimi_error_release(kimi_error* error) {
  if (error != &kimi::capi::out_of_memory) std::free(error);
}
