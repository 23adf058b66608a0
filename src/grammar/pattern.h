// Compiles regular expressions.
#pragma once

#include <string_view>

#include "grammar/automaton.h"
#include "grammar/budget.h"
#include "kimi/result.h"

namespace kimi::grammar {

// Accepts the texts in which a search finds `pattern`. Fails as ParseRegex() does, or at a limit.
Result<Automaton> CompilePattern(std::string_view pattern, Budget& budget);

}  // namespace kimi::grammar
