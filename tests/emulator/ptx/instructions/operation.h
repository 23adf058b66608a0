// Turns a function of one lane's values into a handler for a warp.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "ptx/decode/statement.h"
#include "ptx/execute/vectorize.h"
#include "ptx/execute/warp.h"

namespace kimi::ptx {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;
using S16 = std::int16_t;
using S32 = std::int32_t;
using S64 = std::int64_t;

// What a register holds for a value of type T. A predicate is a bool.
template <typename T>
using Word = std::conditional_t<sizeof(T) == 8, U64, U32>;

template <typename T>
T FromWord(Word<T> word) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(word);
  } else {
    return static_cast<T>(word);
  }
}

// A float NaN becomes the one that the GPU's arithmetic produces.
template <typename T>
Word<T> ToWord(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return std::isnan(value) ? 0x7FFFFFFF : std::bit_cast<U32>(value);
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<U64>(value);
  } else {
    return static_cast<Word<T>>(value);
  }
}

// A handler with one result, and the widths of its operands.
struct Operation {
  Handler handler = nullptr;
  std::uint8_t sources = 0;
  std::uint8_t wide_sources = 0;  // A bit each.
  bool wide = false;
};

template <typename Function, typename Signature>
struct Lanewise;

template <typename Function, typename R, typename... A>
struct Lanewise<Function, R(A...)> {
  template <std::size_t... kI>
  static auto Bind(const Warp& warp, const Instruction& in, std::index_sequence<kI...>) {
    return [... rows = warp.at<Word<A>>(in.operands[kI + 1]).data()](int lane) {
      return ToWord<R>(Function{}(FromWord<A>(rows[lane])...));
    };
  }

  static void All(Warp& warp, const Instruction& in, Mask lanes) {
    const auto compute = Bind(warp, in, std::index_sequence_for<A...>{});
    Lanes<Word<R>> results;
    for (int lane = 0; lane < kLanes; ++lane) results[lane] = compute(lane);
    warp.Assign(in.operands[0], results, lanes);
  }

  static void Active(Warp& warp, const Instruction& in, Mask lanes) {
    const auto compute = Bind(warp, in, std::index_sequence_for<A...>{});
    for (const int lane : Each(lanes)) warp.at<Word<R>>(in.operands[0])[lane] = compute(lane);
  }

  static Operation With(Handler handler) {
    Operation operation{.handler = handler, .wide = sizeof(R) == 8};
    ((operation.wide_sources |= (sizeof(A) == 8) << operation.sources, ++operation.sources), ...);
    return operation;
  }
};

template <typename Function, typename R, typename... A>
Lanewise<Function, R(A...)> LanewiseOf(R (Function::*)(A...) const);

// For a cheap lambda without captures. It also runs on the stale values of inactive lanes.
template <typename Function>
Operation Vector(Function) {
  using Made = decltype(LanewiseOf(&Function::operator()));
  return Made::With(Vectorized<&Made::All>());
}

// For one that is rare or would not vectorise.
template <typename Function>
Operation Scalar(Function) {
  using Made = decltype(LanewiseOf(&Function::operator()));
  return Made::With(&Made::Active);
}

// These call `make(T{})` with the C++ type T that stands for `type`.

// Only by width, for operations whose low bits do not depend on high ones.
template <typename Make>
Operation ForWord(Type type, Make make) {
  return type.wide() ? make(U64{}) : make(U32{});
}

template <typename Make>
Operation ForInteger(Type type, Make make) {
  const bool is_signed = type.kind == Type::kSigned;
  if (type.bits == 16) return is_signed ? make(S16{}) : make(U16{});
  if (type.bits == 32) return is_signed ? make(S32{}) : make(U32{});
  return is_signed ? make(S64{}) : make(U64{});
}

// float stands for the 16-bit types too.
template <typename Make>
Operation ForFloat(Type type, Make make) {
  return type.wide() ? make(double{}) : make(float{});
}

// The statement's operands from the second on, as `operation` takes them.
std::vector<Register> SourcesOf(Statement& s, const Operation& operation);

// Emits `operation` on the statement's own operands.
void Map(Statement& s, const Operation& operation);

// Emits `operation` into a temporary, which it returns.
Register Apply(Statement& s, const Operation& operation, const std::vector<Register>& sources);

// Makes `value`, the temporary that the last step set or any other register, the value of `result`.
void Deliver(Statement& s, Register value, Register result);

}  // namespace kimi::ptx
