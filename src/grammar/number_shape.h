// A set of numbers, as they are spelled.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "grammar/number_range.h"
#include "grammar/number_text.h"

namespace kimi::grammar {

class NumberShape {
 public:
  explicit NumberShape(const NumberRange& range) : sides_{Side(range), Side(range.Negated())} {}

  bool empty() const { return sides_[0].empty() && sides_[1].empty(); }

  // Whether some number of the set starts with `text`, which must not be empty.
  bool Viable(const NumberText& text) const { return sides_[text.negative].Viable(text); }
  bool Accepts(const NumberText& text) const { return sides_[text.negative].Accepts(text); }

 private:
  // The magnitudes that may follow one sign.
  class Side {
   public:
    explicit Side(const NumberRange& range);

    bool empty() const;
    bool Viable(const NumberText& text) const;
    bool Accepts(const NumberText& text) const;

   private:
    struct Interval {
      Decimal least;
      Decimal most;
    };
    struct Scales;

    bool HasInteger(Int128 least, Int128 most) const;
    bool ViableAsInteger(const NumberText& text) const;
    bool ViableAsFloat(const NumberText& text) const;

    // Those at which 0.digits is among the floats, if need be with more digits unless `finished`.
    Scales ScalesOf(std::string_view digits, bool finished) const;

    Int128 least_integer_;
    Int128 most_integer_;
    Index multiple_;
    bool float_zero_ = false;
    std::optional<Interval> floats_;  // Other than zero.
  };

  std::array<Side, 2> sides_;  // Without a minus sign, and with.
};

}  // namespace kimi::grammar
