// The types of JSON values.
#pragma once

#include <cstdint>

namespace kimi::grammar {

// True and false are apart, so that the first three have one value each.
enum Type : std::uint8_t { kNull, kTrue, kFalse, kNumber, kString, kArray, kObject };
inline constexpr Type kTypes[] = {kNull, kTrue, kFalse, kNumber, kString, kArray, kObject};
inline constexpr int kTypeCount = kObject + 1;

using TypeSet = std::uint8_t;

constexpr TypeSet Only(Type type) { return 1 << type; }
constexpr bool Has(TypeSet types, Type type) { return (types & Only(type)) != 0; }

inline constexpr TypeSet kBooleans = Only(kTrue) | Only(kFalse);
inline constexpr TypeSet kAllTypes = (1 << kTypeCount) - 1;

}  // namespace kimi::grammar
