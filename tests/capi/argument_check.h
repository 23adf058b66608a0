// Calls a C function with each argument invalid in turn, and then with all of them valid.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <initializer_list>
#include <memory>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "capi/fixture.h"

namespace kimi::test {

// The values to try for one parameter. For a pointer alone, the invalid one is NULL.
template <typename T>
struct Argument {
  Argument(T pointer) requires std::is_pointer_v<T>  // NOLINT(google-explicit-constructor)
      : valid(pointer), invalid({nullptr}) {}
  Argument(T good, std::vector<T> bad) : valid(good), invalid(std::move(bad)) {}

  T valid;
  std::vector<T> invalid;

  // For an output.
  std::shared_ptr<void> storage;
  std::function<void()> soil = [] {};
  std::function<bool()> is_clear = [] { return true; };
  std::function<void()> release = [] {};
};

// An output that a failure must set to NULL or 0.
template <typename T>
Argument<T*> Out(const std::type_identity_t<std::function<void(T)>>& release = [](T /*value*/) {}) {
  const auto value = std::make_shared<T>();
  Argument<T*> out(value.get());
  out.storage = value;
  out.soil = [value] { std::memset(static_cast<void*>(value.get()), 0xA5, sizeof(T)); };
  out.is_clear = [value] { return *value == T{}; };
  out.release = [value, release] { release(*value); };
  return out;
}

// Copies of `good` with sizes that no version of a struct has.
template <typename Struct>
std::vector<Struct> Missized(const Struct& good) {
  std::vector<Struct> structs;
  for (const uint64_t size : {uint64_t{0}, uint64_t{7}, uint64_t{sizeof good - 1}, UINT64_MAX}) {
    structs.push_back(good);
    structs.back().struct_size = size;
  }
  return structs;
}

// A struct for the function to fill.
template <typename Struct>
Argument<Struct*> OutStruct() {
  const auto structs = std::make_shared<std::vector<Struct>>(Missized(Struct{}));
  structs->push_back({});
  Struct* good = &structs->back();
  Argument<Struct*> out(good);
  for (Struct* bad = structs->data(); bad != good; ++bad) out.invalid.push_back(bad);
  out.storage = structs;
  out.soil = [good] {
    std::memset(good, 0xA5, sizeof *good);
    good->struct_size = sizeof *good;
  };
  out.is_clear = [good] {
    const char* bytes = reinterpret_cast<const char*>(good);
    return std::all_of(bytes + 8, bytes + sizeof *good, [](char byte) { return byte == 0; });
  };
  return out;
}

// Options of a wrong size, and each of `bad` at the right size.
template <typename Struct>
Argument<const Struct*> Options(std::initializer_list<Struct> bad) {
  const auto structs = std::make_shared<std::vector<Struct>>(Missized(Struct{}));
  for (Struct options : bad) {
    options.struct_size = sizeof options;
    structs->push_back(options);
  }
  Argument<const Struct*> options(nullptr, {});
  for (const Struct& each : *structs) options.invalid.push_back(&each);
  options.storage = structs;
  return options;
}

// The same for a struct that cannot be NULL, of which `good` is the valid one.
template <typename Struct>
Argument<const Struct*> Required(const Struct& good, std::initializer_list<Struct> bad) {
  Argument<const Struct*> argument = Options(bad);
  argument.valid = &good;
  argument.invalid.push_back(nullptr);
  return argument;
}

// Each refusal must name a cause, clear the other outputs, and leave `unchanged` true.
template <typename... Parameters>
void CheckArguments(const std::function<bool()>& unchanged, kimi_error* (*function)(Parameters...),
                    const std::type_identity_t<Argument<Parameters>>&... arguments) {
  std::tuple<Parameters...> values(arguments.valid...);
  const auto try_invalid = [&](std::size_t position, auto& value, const auto& argument) {
    for (std::size_t i = 0; i < argument.invalid.size(); ++i) {
      SCOPED_TRACE(testing::Message() << "argument " << position << ", invalid value " << i);
      value = argument.invalid[i];
      (arguments.soil(), ...);
      kimi_error* error = std::apply(function, values);
      EXPECT_NE(kimi_error_code(error), KIMI_OK);
      EXPECT_NE(kimi_error_code(error), KIMI_ERROR_INTERNAL) << kimi_error_message(error);
      EXPECT_NE(kimi_error_code(error), KIMI_ERROR_OUT_OF_MEMORY) << kimi_error_message(error);
      EXPECT_STRNE(kimi_error_message(error), "");
      kimi_error_release(error);
      const void* spoilt = &argument;
      EXPECT_TRUE(((&arguments == spoilt || arguments.is_clear()) && ...));
      EXPECT_TRUE(unchanged());
    }
    value = argument.valid;
  };
  [&]<std::size_t... kPosition>(std::index_sequence<kPosition...>) {
    (try_invalid(kPosition, std::get<kPosition>(values), arguments), ...);
  }
  (std::index_sequence_for<Parameters...>());

  // So each failure above came from its one invalid argument.
  (arguments.soil(), ...);
  ASSERT_TRUE(Ok(std::apply(function, values)));
  (arguments.release(), ...);
}

}  // namespace kimi::test
