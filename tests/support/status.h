// Matchers for Status and Result.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "kimi/result.h"

namespace kimi::test {

inline const Status& StatusOf(const Status& status) { return status; }

template <typename T>
const Status& StatusOf(const Result<T>& result) {
  return result.status();
}

// EXPECT_TRUE(IsOk(call()));
template <typename T>
testing::AssertionResult IsOk(const T& outcome) {
  if (outcome.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << StatusOf(outcome).message();
}

// EXPECT_TRUE(Fails(call(), ErrorCode::kNotFound, "words of", "the message"));
template <typename T, typename... Words>
testing::AssertionResult Fails(const T& outcome, ErrorCode code, const Words&... words) {
  const Status& status = StatusOf(outcome);
  if (status.code() == code && ((status.message().find(words) != std::string::npos) && ...)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << "got code " << static_cast<int>(status.code()) << ": " << status.message();
}

}  // namespace kimi::test
