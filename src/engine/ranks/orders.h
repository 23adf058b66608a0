// What rank 0 tells the others to do.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

#include "backend/communicator.h"
#include "engine/planning/plan.h"

namespace kimi {

// A recurrent state is named by its address on rank 0, for which each follower has memory of its
// own.
enum class OrderKind : std::int32_t {
  kStop,
  kForget,  // Some states, or none: then it only shows that rank 0 lives.
  kAddState,
  kStep,
  kSettle,
  kDraft,
  kEncode,
  kCopyRows,
  kDownload,
  kUpload,
};

// One order at a time: its kind and then its values, which are read as they were written.
class Order {
 public:
  // Has room for any step of that plan without pictures.
  explicit Order(const Plan& plan);

  void Begin(OrderKind kind);

  template <typename T>
  void PutAll(std::span<const T> values) {
    Put(std::ssize(values));
    Append(std::as_bytes(values));
  }
  template <typename... T>
  void Put(const T&... values) {
    (Append(std::as_bytes(std::span(&values, 1))), ...);
  }

  Status Send(Channel& channel);
  Result<OrderKind> Receive(Channel& channel);

  // Valid until the next order.
  template <typename T>
  std::span<T> TakeAll() {
    const auto count = Take<Index>();
    return {reinterpret_cast<T*>(Next(BytesOf<T>(count))), static_cast<std::size_t>(count)};
  }
  template <typename T>
  T Take() {
    T value;
    std::memcpy(&value, Next(sizeof value), sizeof value);  // NOLINT(bugprone-sizeof-expression)
    return value;
  }

 private:
  void Append(std::span<const std::byte> bytes);
  std::byte* Next(Index bytes);

  std::vector<std::byte> bytes_;
  Index read_ = 0;
};

}  // namespace kimi
