// The pictures of a saved session, as docs/sessions.md defines them. Its rows are only a cache, so
// it needs the pixels to compute them again.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/media/grids.h"

namespace kimi {

// Renumbers the grids in `tokens` as -1, -2 and so on. Empty if there are none.
std::vector<std::byte> PackGrids(const Engine& engine, const GridSet& grids,
                                 std::span<TokenId> tokens);

// In the order of those numbers. `name` is for messages.
Result<std::vector<PreparedGrid>> UnpackGrids(const Engine& engine, std::span<const std::byte> bytes,
                                              std::span<const TokenId> tokens,
                                              std::string_view name);

}  // namespace kimi
