// What a JSON text or a GGUF header says, as one kind of tree.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/numeric.h"

namespace kimi {

// Readers build no tree of more values than this, which bounds the memory that a file can claim.
// The largest real one, a GGUF vocabulary, has an eighth as many.
inline constexpr Index kMaxValues = Index{1} << 22;

struct Value {
  struct Member;
  using List = std::vector<Value>;
  using Object = std::vector<Member>;

  struct LongInteger {  // One that Index cannot hold, as it was written.
    std::string digits;
  };

  template <typename T>
  const T* As() const {
    return std::get_if<T>(&data);
  }

  // Also accepts a whole number that was written as a float.
  std::optional<Index> AsInteger() const;

  // Any number, at the nearest double.
  std::optional<double> AsNumber() const;

  bool is_null() const { return data.index() == 0; }

  // Null unless this is an object with such a member, and the member is not null.
  const Value* Find(std::string_view key) const;

  // By key, in the order of code points. Empty unless this is an object.
  std::vector<const Member*> SortedMembers() const;

  // A short spelling for messages.
  std::string Describe() const;

  std::variant<std::monostate, bool, Index, double, std::string, List, Object, LongInteger> data;
};

struct Value::Member {
  std::string key;
  Value value;
};

// Text from outside, made fit for a message: printable ASCII of a bounded length.
std::string Printable(std::string_view text);

}  // namespace kimi
