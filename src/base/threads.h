#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "base/numeric.h"
#include "kimi/result.h"

namespace kimi {

// Adds `count` threads to `threads`, each running `body`, which must not throw, with its place
// among them. None of the host's signals is delivered to them. On failure some may be running.
Status StartThreads(const char* name, Index count, const std::function<void(Index)>& body,
                    std::vector<std::thread>& threads);

}  // namespace kimi
