// What a schema may ask for. Nobody vouches for it, so time and memory are bounded.
#pragma once

#include "base/errors.h"
#include "base/numeric.h"

namespace kimi::grammar {

inline constexpr int kMaxNesting = 100;  // Of arrays and objects in an output.
inline constexpr Index kMaxSubschemas = 1 << 16;
inline constexpr int kMaxIndirections = 128;  // $ref, allOf and anyOf around one value.

// The ways to read one value, and how many of them may be strings other than enum and const, each
// of which can cost a pass over the vocabulary.
inline constexpr Index kMaxAlternatives = 1024;
inline constexpr Index kMaxOpenStrings = 16;

inline constexpr Index kMaxPatternBytes = 1 << 13;
inline constexpr int kMaxPatternNesting = 64;
inline constexpr Index kMaxPatternStates = 1 << 15;

// Bounds what the limits above do not: their products. A step is some nanoseconds of work, or
// about four bytes that are kept.
class Budget {
 public:
  static constexpr Index kSteps = 1 << 24;

  Status Spend(Index steps) {
    spent_ += steps;
    if (spent_ <= kSteps) return {};
    return InvalidArgument("the schema takes more than {} steps to compile; simplify it", kSteps);
  }

  Index spent() const { return spent_; }

 private:
  Index spent_ = 0;
};

}  // namespace kimi::grammar
