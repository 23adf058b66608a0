#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "backend/communicator.h"
#include "base/status.h"

namespace kimi::cuda {

// Called by all ranks of `channel`. Each fills a T with `prepare`, which returns a Status, and gets
// all of them by rank. If that fails on any rank, it fails on all, and the channel is still of use.
template <typename T, typename Prepare>
Result<std::vector<T>> Confer(Channel& channel, const Prepare& prepare) {
  struct Message {
    T said;
    ErrorCode code;
    std::array<char, 508> failure;  // Ends with NUL.
  };
  Message own{};
  const Status prepared = CatchAll([&] { return prepare(own.said); });
  own.code = prepared.code();
  prepared.message().copy(own.failure.data(), own.failure.size() - 1);

  std::vector<Message> all(channel.size());
  const Status gathered =
      channel.Gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
  KIMI_RETURN_IF_ERROR(prepared);
  KIMI_RETURN_IF_ERROR(gathered);
  std::vector<T> said;
  for (Message& message : all) {
    if (message.code != ErrorCode::kOk) {
      message.failure.back() = '\0';
      return Status(message.code,
                    "rank " + std::to_string(said.size()) + ": " + message.failure.data());
    }
    said.push_back(message.said);
  }
  return said;
}

}  // namespace kimi::cuda
