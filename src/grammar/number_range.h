// What a schema says about numbers.
#pragma once

#include <compare>
#include <limits>
#include <string>

#include "base/numeric.h"
#include "base/value.h"
#include "grammar/number_text.h"
#include "kimi/result.h"

namespace kimi::grammar {

// A positive number, exactly: 0.digits times 10 to the power of `scale`.
struct Decimal {
  explicit Decimal(Int128 integer);
  explicit Decimal(double number);  // The shortest that is read back as `number`.

  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the comparison that is generated.
  std::strong_ordering operator<=>(const Decimal&) const = default;

  int scale = 0;
  std::string digits;  // With no zero at either end.
};

// Validators read a number with no point or exponent as an exact integer and any other as a double,
// so each kind has its own bounds, all of them inclusive. Rounding keeps order, so a decimal that
// is between the shortest spellings of two doubles is read as a double between them.
struct NumberRange {
  static constexpr Int128 kLargestInteger =  // kMaxDigits nines.
      Int128{10'000'000'000'000'000'000U} * 10'000'000'000'000'000'000U - 1;
  static constexpr Index kLargestMultiple = Index{1} << 53;

  // `bound` must be a finite number.
  static NumberRange Above(const Value& bound, bool exclusive);
  static NumberRange Below(const Value& bound, bool exclusive);

  // Fails if the least common multiple is too large.
  Status Intersect(const NumberRange& other);

  NumberRange Negated() const { return {-most_integer, -least_integer, -most, -least, multiple}; }

  // NOLINTNEXTLINE(modernize-use-nullptr): it misreads the comparison that is generated.
  std::partial_ordering operator<=>(const NumberRange&) const = default;

  Int128 least_integer = -kLargestInteger;
  Int128 most_integer = kLargestInteger;
  double least = std::numeric_limits<double>::lowest();
  double most = std::numeric_limits<double>::max();
  Index multiple = 0;  // Unless 0, there are only integers, and they are multiples of this.
};

}  // namespace kimi::grammar
