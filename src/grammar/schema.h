// A JSON schema, compiled for constrained decoding. docs/schemas.md lists keywords and limits.
#pragma once

#include <memory>

#include "base/value.h"
#include "kimi/result.h"

namespace kimi {

namespace grammar {
struct Grammar;
}

// Immutable, and safe to use from any thread.
class Schema {
 public:
  // Fails with kUnsupported, naming the keyword and its JSON pointer, for what cannot be enforced,
  // and with kInvalidArgument if the schema is malformed, admits no value or is past a limit. With
  // `object_only`, as for a tool's arguments, the root must also be an object. Borrows nothing.
  static Result<std::shared_ptr<const Schema>> Compile(const Value& schema, bool object_only);

  Schema(std::unique_ptr<const grammar::Grammar> grammar, Index steps);
  ~Schema();

  const grammar::Grammar& grammar() const { return *grammar_; }

  // What compiling spent of its budget, which measures both time and memory.
  Index steps() const { return steps_; }

 private:
  std::unique_ptr<const grammar::Grammar> grammar_;
  Index steps_;
};

}  // namespace kimi
